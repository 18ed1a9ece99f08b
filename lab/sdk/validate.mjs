// Checks frames that Segue sent against the schemas in the SDK's package.
// Usage: node validate.mjs DIR, where each file holds what one agent process received, a frame a line.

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

function definition(frame, version) {
  if (frame.error) return "Error";
  if (!frame.method) {
    const known = Object.keys(RESULTS).find((field) => field in frame.result);
    return known ? RESULTS[known] : Object.keys(frame.result).length === 0 && "WriteTextFileResponse";
  }
  const kind = "id" in frame ? "Request" : "Notification";
  const found = Object.entries(schemas[version].$defs).find(
    ([name, schema]) => name.endsWith(kind) && schema["x-method"] === frame.method && schema["x-side"] === "agent",
  );
  return found?.[0];
}

function problem(frame, version) {
  if (frame.jsonrpc !== "2.0") return "it is not JSON-RPC 2.0";
  // The steering extension takes the parameters of a prompt.
  const name = definition(frame.method === "_session/steering" ? { ...frame, method: "session/prompt" } : frame, version);
  const validate = frame.method === "session/set_model" && version === 1 ? setModel : name && ajv.getSchema(`v${version}#/$defs/${name}`);
  if (!validate) return `version ${version} has no such message`;
  return validate(frame.error ?? frame.result ?? frame.params) ? null : ajv.errorsText(validate.errors);
}

const dir = process.argv[2];
let [passed, failed] = [0, 0];
for (const file of readdirSync(dir)) {
  let version = 1;
  // A process that was killed may have left half a line at the end.
  for (const line of readFileSync(join(dir, file), "utf8").split("\n").slice(0, -1)) {
    const frame = JSON.parse(line);
    if (frame.method === "initialize") version = frame.params.protocolVersion;
    const why = problem(frame, UNSTABLE.includes(frame.method) ? `${version}.unstable` : version);
    if (why && failed < 20) console.log(`${file}: ${why}: ${line.slice(0, 400)}`);
    why ? failed++ : passed++;
  }
}
console.log(`frames: ${passed} passed, ${failed} failed`);
process.exit(failed > 0 || passed === 0 ? 1 : 0);
