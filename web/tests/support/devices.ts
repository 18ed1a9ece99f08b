import { chromium, expect, type Browser, type BrowserContext, type Page } from "@playwright/test";
import type { Schemas } from "../../src/api/types";
import { launchOptions } from "./browser";
import type { Room } from "./room";
import { recordSynthesis } from "./synthesis";
import { test as base, faultsOf } from "./test";
import { gateMicrophone } from "./voice";

const PHONE = { viewport: { width: 390, height: 844 }, isMobile: true, hasTouch: true };

interface Options {
  /** A WAV file that its microphone plays once, from `openMicrophone` on. Without one, the microphone is denied. */
  hears?: string;
  hasLocalVoice?: boolean;
  isPhone?: boolean;
  onlyViews?: boolean;
}

const microphone = (file?: string) => [
  "--use-fake-device-for-media-stream",
  ...(file
    ? ["--use-fake-ui-for-media-stream", `--use-file-for-fake-audio-capture=${file}%noloop`]
    : ["--deny-permission-prompts"]),
];

async function signIn(page: Page, room: Room, name: string, onlyViews?: boolean) {
  if (!room.origin) await room.listen();
  const added = await room.segue("devices", "add", name, "--json", ...(onlyViews ? ["--view"] : []));
  const { token } = JSON.parse(added) as Schemas["Credential"];
  await page.addInitScript((text) => localStorage.setItem("segue.token", text), JSON.stringify(token));
  await page.goto(room.origin);
  await expect(page.getByRole("navigation", { name: "Places" })).toBeVisible();
}

/** `device` opens the app in a browser of its own, paired under a name. */
export const test = base.extend<{ device: (name: string, options?: Options) => Promise<Page> }>({
  device: async ({ room }, use) => {
    const opened: (Browser | BrowserContext)[] = [];
    const faults: string[][] = [];
    await use(async (name, { hears, hasLocalVoice = true, isPhone, onlyViews } = {}) => {
      const browser = await chromium.launch({ ...launchOptions, args: [...launchOptions.args, ...microphone(hears)] });
      const context = await browser.newContext(isPhone ? PHONE : {});
      opened.push(context, browser);
      const page = await context.newPage();
      faults.push(faultsOf(page));
      await page.addInitScript(recordSynthesis, hasLocalVoice);
      if (hears) await page.addInitScript(gateMicrophone);
      await signIn(page, room, name, onlyViews);
      return page;
    });
    for (const one of opened) await one.close();
    expect(faults.flat()).toEqual([]);
  },
});

/** Who the daemon holds to be present, the nearest first, as a device with control is told. */
export function present(page: Page) {
  return page.evaluate(async () => {
    const authorization = `Bearer ${JSON.parse(localStorage.getItem("segue.token") ?? "") as string}`;
    const response = await fetch("/api/attention", { headers: { authorization } });
    const { present } = (await response.json()) as Schemas["Attention"];
    return present
      .filter(({ device }) => device)
      .map(({ name, form, can }) => `${name}: ${form}${can.speak ? ", speaks" : ""}`);
  });
}
