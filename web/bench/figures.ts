import { chromium } from "@playwright/test";
import { launchOptions } from "../tests/support/browser";
import { Room } from "../tests/support/room";
import { firstLoad, longestTask, timeToOpen } from "./page";
import { viewersLoss } from "./viewers";

const print = (what: string, figure: string, target: string) => console.log(`| ${what} | ${figure} | ${target} |`);

export async function printFigures(segue: string, firehose: string) {
  const room = new Room(segue);
  const browser = await chromium.launch(launchOptions);
  try {
    await room.segue("agents", "add", "firehose", "--", firehose);
    const page = await browser.newPage({ viewport: { width: 1360, height: 850 } });
    page.setDefaultTimeout(120_000);
    print("Figure", "Measured", "Target");
    print("---", "---", "---");
    print("First load, gzipped", await firstLoad(page, room), "under 150 KB");
    print("Opening 100,000 events of tool calls", await timeToOpen(page, room, "@tools 50000"), "under 300 ms");
    print("Opening 100,000 chunks of one message", await timeToOpen(page, room, "@stream 100000"), "under 300 ms");
    print("Longest task while streaming", await longestTask(browser, page, room), "under 50 ms");
    await page.close();
    print("Lost by 200 viewers, one stalled", await viewersLoss(room), "nothing");
  } finally {
    await browser.close();
    await room.close();
  }
}
