// Checks frames that Segue sent against the schemas in the SDK's package.
// Usage: node validate.mjs DIR, whose files have a frame a line. NAME.told holds what Segue sent to one editor, and
// NAME.asked what that editor sent. Any other file holds what one agent process received.

import { readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import Ajv from "ajv/dist/2020.js";

const require = createRequire(import.meta.url);
const ajv = new Ajv({ strict: false, validateFormats: false, discriminator: false });
const schemas = {};
for (const version of [1, 2]) {
  for (const ending of ["", ".unstable"]) {
    schemas[version + ending] = require(`@agentclientprotocol/sdk/schema/v${version}/schema${ending}.json`);
    ajv.addSchema(schemas[version + ending], `v${version}${ending}`);
  }
}

// Agents offer these as capabilities, though the protocol has not settled them.
const UNSTABLE = ["session/fork"];

// Only what an agent was sent is at hand, so a result is known by a field that only its kind has.
const RESULTS = {
  outcome: "RequestPermissionResponse",
  action: "CreateElicitationResponse",
  content: "ReadTextFileResponse",
  terminalId: "CreateTerminalResponse",
  output: "TerminalOutputResponse",
  exitCode: "WaitForTerminalExitResponse",
};

// The protocol has dropped this method, but some agents offer no other way to choose a model.
const setModel = ajv.compile({
  type: "object",
  required: ["sessionId", "modelId"],
  properties: { sessionId: { type: "string" }, modelId: { type: "string" } },
});

const steered = ajv.compile({
  type: "object",
  required: ["outcome"],
  properties: { outcome: { enum: ["injected", "startedNewTurn", "promptRequired"] } },
});

/** `sides` are those that may serve the method. */
function named(kind, method, sides, version) {
  return Object.entries(schemas[version].$defs).find(
    ([name, schema]) => name.endsWith(kind) && schema["x-method"] === method && sides.includes(schema["x-side"]),
  )?.[0];
}

function definition(frame, version) {
  if (frame.error) return "Error";
  if (frame.method) return named("id" in frame ? "Request" : "Notification", frame.method, ["agent"], version);
  const known = Object.keys(RESULTS).find((field) => field in frame.result);
  return known ? RESULTS[known] : Object.keys(frame.result).length === 0 && "WriteTextFileResponse";
}

function check(validate, frame, version) {
  if (frame.jsonrpc !== "2.0") return "it is not JSON-RPC 2.0";
  if (!validate) return `version ${version} has no such message`;
  return validate(frame.error ?? frame.result ?? frame.params) ? null : ajv.errorsText(validate.errors);
}

const schemaOf = (name, version) => name && ajv.getSchema(`v${version}#/$defs/${name}`);

function problemForAgent(frame, version) {
  // The steering extension takes the parameters of a prompt.
  const name = definition(frame.method === "_session/steering" ? { ...frame, method: "session/prompt" } : frame, version);
  return check(frame.method === "session/set_model" && version === 1 ? setModel : schemaOf(name, version), frame, version);
}

/** `method` is the frame's own, or that of the request which it answers. */
function problemForEditor(frame, version, method) {
  if (frame.error) return check(schemaOf("Error", version), frame, version);
  if (method === "_session/steering") return check(steered, frame, version);
  const name = frame.method
    ? named("id" in frame ? "Request" : "Notification", method, ["client", "protocol"], version)
    : named("Response", method, ["agent"], version);
  return check(schemaOf(name, version), frame, version);
}

const dir = process.argv[2];
// A process that was killed may have left half a line at the end.
const linesOf = (file) => readFileSync(join(dir, file), "utf8").split("\n").slice(0, -1);

/** The method of each request, by its id. The tests' editors send junk too. */
function methodsIn(file) {
  const frames = linesOf(file).filter((line) => line.startsWith("{")).map((line) => JSON.parse(line));
  return new Map(frames.filter((frame) => frame.method).map((frame) => [frame.id, frame.method]));
}

let [passed, failed, toEditors] = [0, 0, 0];
for (const file of readdirSync(dir).filter((file) => !file.endsWith(".asked"))) {
  const asked = file.endsWith(".told") && methodsIn(file.replace(/told$/, "asked"));
  let version = 1;
  for (const line of linesOf(file)) {
    const frame = JSON.parse(line);
    const method = frame.method ?? (asked && asked.get(frame.id));
    if (method === "initialize") version = (frame.params ?? frame.result)?.protocolVersion ?? version;
    const why = (asked ? problemForEditor : problemForAgent)(frame, UNSTABLE.includes(method) ? `${version}.unstable` : version, method);
    if (why && failed < 20) console.log(`${file}: ${why}: ${line.slice(0, 400)}`);
    why ? failed++ : passed++;
    if (asked) toEditors++;
  }
}
console.log(`frames: ${passed} passed, ${failed} failed; ${toEditors} were for editors`);
process.exit(failed > 0 || passed === 0 ? 1 : 0);
