import type { Browser, Page } from "@playwright/test";
import type { Room } from "../tests/support/room";
import { say, waitFor } from "../tests/support/steps";

const OPENINGS = 5;
/** A little over 1,000 chunks a second. */
const STREAM = { bursts: 1000, chunks: 14, pauseMs: 10 };
const PROSE =
  "## A step\n\nThe **parser** reads each `token` once, and keeps [no copy](https://example.com) of it.\n\n- One thing to check\n- And another\n\n```rust\nfn main() {\n    let total = items.iter().sum::<u64>();\n}\n```\n\n";

/** Every byte on the wire until the app can be used, with headers and the API's answers. */
export async function firstLoad(page: Page, room: Room) {
  await page.goto(await room.listen());
  await page.getByRole("textbox", { name: "Prompt" }).waitFor();
  const bytes = await page.evaluate(() =>
    performance
      .getEntries()
      .reduce((sum, entry) => sum + (entry instanceof PerformanceResourceTiming ? entry.transferSize : 0), 0),
  );
  return `${(bytes / 1000).toFixed(0)} KB`;
}

/** From the change of address until the thread's last row has been painted. */
function open(thread: string) {
  return new Promise<number>((resolve) => {
    const start = performance.now();
    const look = () =>
      document.querySelector("[data-kind=ended]")
        ? setTimeout(() => resolve(performance.now() - start))
        : requestAnimationFrame(look);
    location.hash = `#/threads/${thread}`;
    requestAnimationFrame(look);
  });
}

export async function timeToOpen(page: Page, room: Room, prompt: string) {
  const thread = await room.start("firehose", prompt, "--allow", "all");
  await room.segue("wait", thread);
  const times: number[] = [];
  while (times.length < OPENINGS) {
    await page.goto(`${room.origin}/#/jobs`);
    await page.getByText("No jobs yet").waitFor();
    times.push(Math.round(await page.evaluate(open, thread)));
  }
  return `${times[0]} ms at first, median ${times.toSorted((one, other) => one - other)[OPENINGS >> 1]} ms`;
}

interface TraceEvent {
  name: string;
  pid: number;
  tid: number;
  dur?: number;
  /** The part of `dur` in which its thread had a core. */
  tdur?: number;
  args: { name?: string };
}

export async function longestTask(browser: Browser, page: Page, room: Room) {
  const pieces = PROSE.match(/[^]{1,4}/g) ?? [];
  const passage = pieces.flatMap((piece, at) =>
    at % STREAM.chunks ? [say(piece)] : [{ sleep: STREAM.pauseMs }, say(piece)],
  );
  const repeats = Math.ceil((STREAM.bursts * STREAM.chunks) / pieces.length);
  await room.addAgent("paced", [say("Ready.\n\n"), waitFor(`${room.dir}/gate`), { repeat: [repeats, passage] }]);
  const thread = await room.start("paced", "write");
  await page.goto(`${room.origin}/#/threads/${thread}`);
  await page.getByText("Ready.").waitFor();

  await browser.startTracing(page, { categories: ["disabled-by-default-devtools.timeline"] });
  const start = performance.now();
  room.write("../gate");
  await room.segue("wait", thread);
  const rate = (repeats * pieces.length * 1000) / (performance.now() - start);
  await page.waitForFunction(() => document.querySelector("[data-kind=ended]"));
  const { traceEvents } = JSON.parse((await browser.stopTracing()).toString()) as { traceEvents: TraceEvent[] };

  const shown = await page.locator(".markdown pre").count();
  if (shown !== repeats) throw new Error(`The page shows ${shown} of ${repeats} passages`);
  const mains = traceEvents.filter(({ args }) => args.name === "CrRendererMain");
  const tasks = traceEvents.filter(
    ({ name, pid, tid }) => name === "RunTask" && mains.some((main) => main.pid === pid && main.tid === tid),
  );
  if (!tasks.length) throw new Error("The trace has no tasks");
  const longest = (clock: "dur" | "tdur") =>
    (tasks.reduce((most, task) => Math.max(most, task[clock] ?? 0), 0) / 1000).toFixed(0);
  return `${longest("dur")} ms (${longest("tdur")} ms of CPU), at ${rate.toFixed(0)} chunks a second`;
}
