import { defineConfig } from "@playwright/test";
import { launchOptions } from "./tests/support/browser";

const desktop = { viewport: { width: 1360, height: 850 } };
const phone = { viewport: { width: 390, height: 844 }, isMobile: true, hasTouch: true };

export default defineConfig({
  testDir: "tests",
  workers: 1,
  forbidOnly: true,
  timeout: 120_000,
  expect: { timeout: 15_000 },
  reporter: "list",
  use: { launchOptions, actionTimeout: 15_000, screenshot: "only-on-failure" },
  projects: [
    { name: "desktop", use: desktop, testIgnore: "lab.spec.ts" },
    { name: "phone", use: phone, testIgnore: "lab.spec.ts", grep: /@phone/ },
    { name: "lab", use: desktop, testMatch: "lab.spec.ts" },
  ],
});
