// A small editor on the official TypeScript SDK, as a client that shares no code with Segue.
//
//   node editor.mjs v1|v2 PROGRAM|ws://URL|http://URL AGENT RECORD
//
// It takes a session in this directory through its life, with the lab's model behind AGENT, and exits with 0 if all
// was as it should be. The token for a URL is in $SEGUE_TOKEN. The frames go to RECORD.asked and RECORD.told.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { Readable, Writable } from "node:stream";
import { setTimeout as pause } from "node:timers/promises";

import * as v1 from "@agentclientprotocol/sdk";
import { createHttpStream } from "@agentclientprotocol/sdk/experimental/http-client";
import * as v2 from "@agentclientprotocol/sdk/experimental/v2";
import { createWebSocketStream } from "@agentclientprotocol/sdk/experimental/ws-client";
import { WebSocket } from "ws";

const [version, place, agentName, record] = process.argv.slice(2);
const [isFirst, cwd] = [version === "v1", process.cwd()];
const sdk = isFirst ? v1 : v2;

function transport() {
  const headers = { Authorization: `Bearer ${process.env.SEGUE_TOKEN}` };
  if (place.startsWith("ws:")) return createWebSocketStream(place, { headers, WebSocket });
  if (place.startsWith("http:")) return createHttpStream(place, { headers });
  const child = spawn(place, ["acp"], { stdio: ["pipe", "pipe", "inherit"] });
  return sdk.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout));
}

function recorded({ readable, writable }) {
  const tap = (side) =>
    new TransformStream({
      transform(frame, next) {
        appendFileSync(`${record}.${side}`, `${JSON.stringify(frame)}\n`);
        next.enqueue(frame);
      },
    });
  const asked = tap("asked");
  asked.readable.pipeTo(writable).catch(() => {});
  return { readable: readable.pipeThrough(tap("told")), writable: asked.writable };
}

let [updates, asks] = [[], 0];
const buffers = new Map([[`${cwd}/draft.txt`, "unsaved marmalade\n"]]);
const said = () => updates.map((update) => (update.sessionUpdate === "agent_message_chunk" && update.content.text) || "").join("");

async function until(found) {
  while (!found()) await pause(10);
  return found();
}

const editor = sdk
  .client({ name: "sdk-editor" })
  .onNotification("session/update", ({ params }) => void updates.push(params.update))
  .onRequest("session/request_permission", ({ params }) => {
    asks++;
    return { outcome: { outcome: "selected", optionId: params.options.find(({ kind }) => kind === "allow_once").optionId } };
  });
if (isFirst) {
  editor.onRequest("fs/read_text_file", ({ params }) => ({ content: buffers.get(params.path) ?? readFileSync(params.path, "utf8") }));
  editor.onRequest("fs/write_text_file", ({ params }) => (buffers.set(params.path, params.content), {}));
}

await editor.connectWith(recorded(transport()), async (agent) => {
  const info = { name: "sdk-editor", version: "1.0.0" };
  const hello = isFirst
    ? { protocolVersion: 1, clientInfo: info, clientCapabilities: { fs: { readTextFile: true, writeTextFile: true } } }
    : { protocolVersion: 2, info, capabilities: {} };
  assert.equal((await agent.request("initialize", hello)).protocolVersion, hello.protocolVersion);
  const { sessionId } = await agent.request("session/new", { cwd, mcpServers: [] });
  await agent.request("session/set_config_option", { sessionId, configId: "agent", value: agentName, ...(isFirst ? {} : { type: "id" }) });

  /** Resolves to the stop reason. */
  async function turn(text) {
    updates = [];
    const reply = await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] });
    return (isFirst ? reply : await until(() => updates.find((update) => update.stopReason))).stopReason;
  }

  writeFileSync("draft.txt", "saved\n");
  assert.equal(await turn(`%%read ${cwd}/draft.txt%% %%write ${cwd}/draft.txt edited%% %%say Written.%%`), "end_turn");
  await until(() => said().includes("Written."));
  assert.equal(asks, 1);
  // Claude uses the disk itself, whatever its client offers.
  const [buffer, disk] = [buffers.get(`${cwd}/draft.txt`).trim(), readFileSync("draft.txt", "utf8").trim()];
  assert.deepEqual([buffer, disk], isFirst && agentName !== "claude" ? ["edited", "saved"] : ["unsaved marmalade", "edited"]);

  const slow = turn("%%stream 600 100%%");
  await until(() => said().includes("chunk-2"));
  await agent.notify("session/cancel", { sessionId });
  assert.equal(await slow, "cancelled");
  assert.equal(await turn("%%fail 400%%").catch(() => "error"), "error");

  const { sessions } = await agent.request("session/list", { cwd });
  assert.deepEqual(sessions.map((session) => session.sessionId), [sessionId]);
  await agent.request("session/close", { sessionId });
  updates = [];
  if (isFirst) await agent.request("session/load", { sessionId, cwd, mcpServers: [] });
  else await agent.request("session/resume", { sessionId, cwd, replayFrom: { type: "start" } });
  await until(() => said().includes("Written.") && said().includes("chunk-2"));
  await agent.request("session/delete", { sessionId });
});
process.exit(0);
