import { once } from "node:events";
import { get, type IncomingMessage } from "node:http";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { crc32 } from "node:zlib";
import type { Item, Schemas } from "../src/api/types";
import type { Room } from "../tests/support/room";

const VIEWERS = 200;
/** More text than the sockets' buffers hold, so that the stall reaches the daemon. */
const CHUNKS = 250_000;

interface Digest {
  length: number;
  sum: number;
}

const extended = (text: string, { length, sum }: Digest = { length: 0, sum: 0 }) => ({
  length: length + text.length,
  sum: crc32(text, sum),
});

type Fetch = (path: string) => Promise<IncomingMessage>;

/** Follows a stream as the app does, and gives a digest of the second turn's message. */
async function view(stream: IncomingMessage, older: (before: number) => Promise<IncomingMessage>) {
  let digest = extended("");
  function take(item: Item) {
    if (item.turn === 2 && item.kind === "message") digest = extended(item.text);
    return item.turn === 2 && item.kind === "ended";
  }
  for await (const line of createInterface(stream)) {
    const frame = JSON.parse(line) as Schemas["Frame"];
    if (frame.type === "append") digest = extended(frame.text, digest);
    if (frame.type === "item" && take(frame.item)) break;
    if (frame.type !== "page") continue;
    const hasEnded = frame.items.map(take).includes(true);
    for (let { before } = frame; before !== null;) {
      const page = (await json(await older(before))) as Schemas["ItemPage"];
      page.items.forEach(take);
      before = page.before;
    }
    if (hasEnded) break;
  }
  stream.destroy();
  return digest;
}

export async function viewersLoss(room: Room) {
  const headers = { authorization: `Bearer ${await room.segue("devices", "add", "viewers")}` };
  const fetch: Fetch = async (path) =>
    ((await once(get(room.origin + path, { headers, agent: false }), "response")) as [IncomingMessage])[0];
  const thread = await room.start("firehose", "@stream 1");
  await room.segue("wait", thread);
  const join = () => fetch(`/api/live?thread=${thread}`);
  const watch = (stream: IncomingMessage) =>
    view(stream, (before) => fetch(`/api/items?thread=${thread}&before=${before}`));

  const stalled = await join();
  const watching = (await Promise.all(Array.from({ length: VIEWERS - 1 }, join))).map(watch);
  await room.start("firehose", `@stream ${CHUNKS}`, "-t", thread);
  // The stalled one reads nothing until all of the others have finished.
  const digests = [...(await Promise.all(watching)), await watch(stalled)];

  const said = extended(await room.segue("show", thread, "--last", "1", "--format", "quiet"));
  const lost = digests.reduce((sum, { length }) => sum + Math.max(0, said.length - length), 0);
  const exact = digests.filter(({ sum }) => sum === said.sum).length;
  return `${lost} bytes; ${exact} of ${VIEWERS} have all ${(said.length / 1e6).toFixed(1)} MB exactly`;
}
