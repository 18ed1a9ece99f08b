import { readFileSync } from "node:fs";
import { expect } from "@playwright/test";
import { test } from "./support/devices";
import { speech, useRealModel } from "./support/sound";
import { spoken } from "./support/synthesis";
import { askCard, button, enter, items, send } from "./support/test";
import { exchange, openMicrophone, startVoice } from "./support/voice";

test("a real agent asks to write a file, and writes it once that is allowed", async ({ page, room }) => {
  expect(process.env.ACP_LAB_URL, "Run this inside lab/enter").toBeDefined();
  Object.assign(room.env, process.env);
  await enter(page, room);
  await page.getByLabel("Agent", { exact: true }).selectOption("claude");
  await send(page, `%%write ${room.project}/hello.txt hello%% %%say Done.%%`);
  await expect(askCard(page)).toContainText("hello.txt", { timeout: 60_000 });
  await button(page, "Allow").click();
  await expect(items(page, "message").last()).toHaveText("Done.");
  await page.getByRole("link", { name: "1 file changed" }).click();
  await expect(page.getByRole("region", { name: "Changes" }).locator(".line.added")).toContainText("hello");
  expect(room.read("hello.txt")).toContain("hello");
});

test("a spoken task reaches a real agent, and its reply goes to speech synthesis", async ({ room, device }) => {
  expect(process.env.ACP_LAB_URL, "Run this inside lab/enter").toBeDefined();
  Object.assign(room.env, process.env);
  await useRealModel(room);
  await room.segue("config", "set", "defaults.agent", "claude");
  const page = await device("earpiece", { hears: await speech(room, "Please explain how the shopping cart works.") });
  await startVoice(page, "Hands-free");
  await openMicrophone(page);
  await expect(exchange(page)).toContainText(/shopping cart/i, { timeout: 60_000 });
  // It is what the lab's model answers to a prompt that holds no script.
  await expect.poll(() => spoken(page), { timeout: 60_000 }).toContainEqual(expect.stringMatching(/^ok\.?$/i));
  expect(readFileSync(process.env.ACP_LAB_LOG ?? "", "utf8")).toMatch(/shopping cart/i);
});
