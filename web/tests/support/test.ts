import { test as base, expect, type Page } from "@playwright/test";
import { Room } from "./room";

export function faultsOf(page: Page) {
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.text().includes("Content Security Policy") && faults.push(message.text()));
  return faults;
}

export const test = base.extend<{ room: Room }>({
  // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern
  room: async ({}, use) => {
    const room = new Room();
    await room.commit();
    await use(room);
    await room.close();
  },
  page: async ({ page }, use) => {
    const faults = faultsOf(page);
    await use(page);
    expect(faults).toEqual([]);
  },
});

export async function enter(page: Page, room: Room, place = "new") {
  await page.goto(await room.listen());
  await expect(page.getByRole("navigation", { name: "Places" })).toBeVisible();
  await visit(page, room, place);
}

export const visit = (page: Page, room: Room, place: string) => page.goto(`${room.origin}/#/${place}`);
export const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });
export const promptBox = (page: Page) => page.getByRole("textbox", { name: "Prompt" });
export const items = (page: Page, kind: string) => page.locator(`[data-kind=${kind}]`);
export const askCard = (page: Page) => page.getByRole("region", { name: "Waiting for you" });
export const confirm = (page: Page, name: string) =>
  page.getByRole("dialog").getByRole("button", { name, exact: true }).click();

/** A headless tab is never hidden, so the page is only told that it is. */
export function hide(page: Page) {
  return page.evaluate(() => {
    Object.defineProperty(document, "hidden", { value: true });
    document.dispatchEvent(new Event("visibilitychange"));
  });
}

export async function send(page: Page, text: string, how = "Send") {
  await promptBox(page).fill(text);
  await button(page, how).click();
  await expect(promptBox(page)).toHaveValue("");
}
