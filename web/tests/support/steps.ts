/** Short ways to write a scripted agent's steps. */

export const say = (text: string) => ({ say: text });
export const waitFor = (path: string) => ({ wait_for: path });
export const update = (sessionUpdate: string, fields: object) => ({ update: { sessionUpdate, ...fields } });
export const show = (content: object) => update("agent_message_chunk", { content });
export const tool = (title: string, kind: string, fields = {}) =>
  update("tool_call", { toolCallId: title, title, kind, status: "completed", ...fields });
export const svg = (text: string) => show({ type: "image", mimeType: "image/svg+xml", data: btoa(text) });

export function askToRun(command: string) {
  const toolCall = { toolCallId: command, kind: "execute", title: "Run a command", rawInput: { command } };
  const options = [
    { optionId: "yes", name: "Allow", kind: "allow_once" },
    { optionId: "no", name: "Reject", kind: "reject_once" },
  ];
  return { call: { method: "session/request_permission", params: { toolCall, options } } };
}
