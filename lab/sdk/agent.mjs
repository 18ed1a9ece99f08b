// A small agent on the official TypeScript SDK, as a peer that shares no code with Segue.
//
//   node agent.mjs stdio|ws|http|both v1|v2|any
//
// The network forms listen at /acp on a free port of 127.0.0.1, print that port, and demand the bearer token in
// $SDK_AGENT_TOKEN if it is set. Sessions last as long as the process.
//
//   ask      requests permission to run a command, then says "allowed" or "rejected"
//   hang     says "hanging" and waits to be cancelled
//   drop     says "dropping" and destroys every network connection
//   recall   says the session's earlier prompts, joined by "|"
//   cwd      says the session's directory
//   TEXT     says "echo: TEXT (v1)" or "echo: TEXT (v2)" in several chunks

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { Readable, Writable } from "node:stream";
import { setTimeout as pause } from "node:timers/promises";

import * as v1 from "@agentclientprotocol/sdk";
import { createNodeHttpHandler, createNodeWebSocketUpgradeHandler } from "@agentclientprotocol/sdk/experimental/node";
import { AcpServer } from "@agentclientprotocol/sdk/experimental/server";
import * as v2 from "@agentclientprotocol/sdk/experimental/v2";
import { WebSocketServer } from "ws";

const INFO = { name: "sdk-agent", version: "1.0.0" };
const COMMAND = "touch asked.txt";
const OPTIONS = [
  { optionId: "allow", name: "Allow", kind: "allow_once" },
  { optionId: "reject", name: "Reject", kind: "reject_once" },
];

const sessions = new Map();
const sockets = new Set();

const textBlock = (text) => ({ type: "text", text });

function newSession({ params }) {
  const id = randomUUID();
  sessions.set(id, { id, cwd: params.cwd, turns: [], queue: Promise.resolve() });
  return { sessionId: id };
}

/** The session that a message names, and a way to send updates about it over that message's connection. */
function find({ params, client }) {
  const session = sessions.get(params.sessionId);
  if (!session) throw v1.RequestError.resourceNotFound(params.sessionId);
  return { session, update: (update) => client.notify("session/update", { sessionId: session.id, update }) };
}

function cancel({ params }) {
  sessions.get(params.sessionId)?.running?.abort();
}

/** A turn that is still running belongs to a connection that has gone. */
function reattach(context) {
  const found = find(context);
  found.session.running?.abort();
  found.session.cwd = context.params.cwd;
  return found;
}

async function replay({ session, update }) {
  for (const turn of session.turns) {
    await update({ sessionUpdate: "user_message_chunk", messageId: turn.id, content: textBlock(turn.prompt) });
    if (turn.reply) await update(replyChunk(turn, turn.reply));
  }
}

function replyChunk(turn, text) {
  return { sessionUpdate: "agent_message_chunk", messageId: `${turn.id}-reply`, content: textBlock(text) };
}

function newTurn({ prompt }) {
  return { id: randomUUID(), prompt: prompt.map((block) => block.text ?? "").join(""), reply: "" };
}

/** Resolves to the stop reason. `ask` requests permission in the way of the protocol's version. */
async function runTurn({ session, update }, turn, version, ask) {
  const earlier = session.turns.map(({ prompt }) => prompt);
  session.turns.push(turn);
  session.running = new AbortController();
  const { signal } = session.running;
  const cancelled = once(signal, "abort");
  const say = (text) => {
    turn.reply += text;
    return update(replyChunk(turn, text));
  };

  switch (turn.prompt.trim()) {
    case "ask": {
      const { outcome } = await ask(signal);
      if (!signal.aborted) await say(outcome.optionId === "allow" ? "allowed" : "rejected");
      break;
    }
    case "hang":
      await say("hanging");
      await cancelled;
      break;
    case "drop":
      await say("dropping");
      // The SDK does not tell when an update has reached the socket.
      await pause(100);
      for (const socket of sockets) socket.destroy();
      break;
    case "recall":
      await say(earlier.join("|"));
      break;
    case "cwd":
      await say(session.cwd);
      break;
    default:
      for (const chunk of ["echo: ", turn.prompt, ` (${version})`]) await say(chunk);
  }
  return signal.aborted ? "cancelled" : "end_turn";
}

function promptV1(context) {
  const turn = newTurn(context.params);
  const toolCall = { toolCallId: turn.id, title: COMMAND, kind: "execute", rawInput: { command: COMMAND } };
  const { sessionId } = context.params;
  const ask = () => context.client.request("session/request_permission", { sessionId, toolCall, options: OPTIONS });
  return runTurn(find(context), turn, "v1", ask).then((stopReason) => ({ stopReason }));
}

/** A prompt that comes in the middle of a turn is held, and answered when it enters the conversation. */
function promptV2(context) {
  const found = find(context);
  const { session, update } = found;
  const turn = newTurn(context.params);
  const report = (state, more) => update({ sessionUpdate: "state_update", state, ...more });

  async function ask(cancellationSignal) {
    const subject = { type: "command", command: COMMAND, cwd: session.cwd };
    const params = { sessionId: session.id, title: COMMAND, subject, options: OPTIONS };
    await report("requires_action");
    const answer = await context.client.request("session/request_permission", params, { cancellationSignal });
    await report("running");
    return answer;
  }

  const entered = session.queue.then(async () => {
    await update({ sessionUpdate: "user_message", messageId: turn.id, content: context.params.prompt });
    await report("running");
  });
  session.queue = entered
    .then(() => runTurn(found, turn, "v2", ask))
    .catch(() => (session.running?.signal.aborted ? "cancelled" : "error"))
    .then((stopReason) => report("idle", { stopReason }))
    // With the connection gone, there is nobody to tell.
    .catch(() => {});
  return entered.then(() => ({ messageId: turn.id }));
}

function agentV1() {
  const agentCapabilities = { loadSession: true, sessionCapabilities: { resume: {} } };
  return v1
    .agent({ name: INFO.name })
    .onRequest("initialize", () => ({ protocolVersion: 1, agentInfo: INFO, agentCapabilities }))
    .onRequest("session/new", newSession)
    .onRequest("session/load", (context) => replay(reattach(context)).then(() => ({})))
    .onRequest("session/resume", (context) => {
      reattach(context);
      return {};
    })
    .onRequest("session/prompt", promptV1)
    .onNotification("session/cancel", cancel);
}

function agentV2() {
  return v2
    .agent({ name: INFO.name })
    .onRequest("initialize", () => ({ protocolVersion: 2, info: INFO, capabilities: { session: {} } }))
    .onRequest("session/new", newSession)
    .onRequest("session/list", () => ({
      sessions: [...sessions.values()].map(({ id, cwd }) => ({ sessionId: id, cwd })),
    }))
    .onRequest("session/resume", async (context) => {
      const found = reattach(context);
      if (context.params.replayFrom) {
        await replay(found);
        await found.update({ sessionUpdate: "replay_complete" });
      }
      await found.update({ sessionUpdate: "state_update", state: "idle" });
      return {};
    })
    .onRequest("session/close", (context) => {
      cancel(context);
      return {};
    })
    .onRequest("session/prompt", promptV2)
    .onNotification("session/cancel", cancel);
}

/** The status with which to turn a request away, if any. */
function refusal(request, offered) {
  const token = process.env.SDK_AGENT_TOKEN;
  if (token && request.headers.authorization !== `Bearer ${token}`) return "401 Unauthorized";
  if (request.url.split("?")[0] !== "/acp") return "404 Not Found";
  return offered ? undefined : "405 Method Not Allowed";
}

function listen(agent, transport) {
  const acp = new AcpServer({ agent });
  const serve = createNodeHttpHandler(acp);
  const upgrade = createNodeWebSocketUpgradeHandler(acp, new WebSocketServer({ noServer: true }));
  const server = createServer((request, response) => {
    const status = refusal(request, transport !== "ws");
    if (status) response.writeHead(parseInt(status)).end();
    else serve(request, response);
  });
  server.on("upgrade", (request, socket, head) => {
    const status = refusal(request, transport !== "http");
    if (status) socket.on("error", () => {}).end(`HTTP/1.1 ${status}\r\nContent-Length: 0\r\n\r\n`);
    else upgrade(request, socket, head);
  });
  server.on("connection", (socket) => {
    sockets.add(socket);
    socket.on("close", () => sockets.delete(socket));
  });
  server.listen(0, "127.0.0.1", () => console.log(String(server.address().port)));
}

const [transport, versions] = process.argv.slice(2);
if (!["stdio", "ws", "http", "both"].includes(transport) || !["v1", "v2", "any"].includes(versions)) {
  console.error("usage: node agent.mjs stdio|ws|http|both v1|v2|any");
  process.exit(2);
}

const router = v2.agentProtocolRouter();
if (versions !== "v2") router.withV1(agentV1());
if (versions !== "v1") router.withV2(agentV2());

if (transport === "stdio") {
  router.connect(v2.ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));
} else {
  listen(router, transport);
}
