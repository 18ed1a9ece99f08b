import { AxeBuilder } from "@axe-core/playwright";
import { expect, type Page } from "@playwright/test";
import { stage } from "./support/scene";
import { button, confirm, test, visit } from "./support/test";

/** Checks what is on screen in both themes, and leaves a picture of each in the test's results. */
async function inspect(page: Page, name: string, text: string) {
  await expect(page.getByText(text).filter({ visible: true }).first()).toBeVisible();
  await expect(page.getByLabel("Loading")).toHaveCount(0);
  await expect(page.locator(".answers :disabled")).toHaveCount(0);
  for (const colorScheme of ["light", "dark"] as const) {
    await page.emulateMedia({ colorScheme, reducedMotion: "reduce" });
    await expect(page.locator("html")).toHaveAttribute("data-theme", colorScheme);
    await page.screenshot({ path: test.info().outputPath(`${name}-${colorScheme}.png`) });
    // A theme changes only colours. Legacy mode spares a second tab, which only frames need.
    const axe = new AxeBuilder({ page }).setLegacyMode();
    const { violations } = await (
      colorScheme === "dark" ? axe.withRules(["color-contrast", "link-in-text-block"]) : axe
    ).analyze();
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    expect
      .soft(
        serious.map(({ id, nodes }) => `${id}: ${nodes[0]?.html}`),
        `${name}, ${colorScheme}`,
      )
      .toEqual([]);
  }
  const spilling = await page
    .locator("html, .scroll")
    .evaluateAll((all) => all.filter((one) => one.scrollWidth > one.clientWidth).length);
  expect.soft(spilling, `${name} fits its width`).toBe(0);
}

test("every screen is accessible, and fits, in both themes @phone", async ({ page, room }) => {
  test.slow();
  const link = await room.listen();
  await page.goto(room.origin);
  await inspect(page, "pairing", "Pair this device");
  await page.goto(link);
  await expect(page.getByText("No threads yet")).toBeVisible();
  await visit(page, room, "new");
  await inspect(page, "welcome", "Welcome to Segue");

  const made = await stage(room);
  await page.reload();
  const screens = [
    ["home", "", "Upgrade the payment SDK"],
    ["new", "new", "What shall we work on?"],
    ["inbox", "inbox", "Publish version 2.4?"],
    ["thread", `threads/${made.thread}`, "no rule allows it"],
    ["changes", `threads/${made.thread}/changes`, "toCents(item.price)"],
    ["report", `threads/${made.report}`, "Explain the rise"],
    ["failed", `threads/${made.failed}`, "rate limit exceeded"],
    ["missing", "threads/none", "Not found"],
    ["adopt", "adopt", "No sessions to adopt"],
    ["jobs", "jobs", "careful won"],
    ["new-race", "start/race", "won 1 of 1"],
    ["race", `jobs/${made.race}`, "Math.round"],
    ["flow", `jobs/${made.flow}`, "Publish version 2.4?"],
    ["batch", `jobs/${made.batch}`, "2 of 2 done"],
    ["agents", "agents", "Not installed"],
    ["agent", "agents/builder", "What it can do"],
    ["usage", "settings/usage", "By agent"],
    ["memory", "settings/memory", "whole cents"],
    ["rules", "settings/rules", "No rules yet"],
    ["servers", "settings/servers", "No servers yet"],
    ["devices", "settings/devices", "Revoke"],
  ] as const;
  for (const [name, place, text] of screens) {
    await visit(page, room, place);
    await inspect(page, name, text);
  }

  await button(page, "Pair a device").click();
  await confirm(page, "Show the code");
  await inspect(page, "invitation", "It works once");
  await confirm(page, "Close");
  await page.keyboard.press("Control+k");
  await inspect(page, "palette", "Go to the inbox");
  await confirm(page, "Close");
  await room.killListener();
  await inspect(page, "offline", "Reconnecting");
});
