// The official MCP SDK's client, on `segue mcp`. Prints what it got as JSON.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const client = new Client({ name: "lab", version: "1" });
await client.connect(new StdioClientTransport({ command: "segue", args: ["mcp"], env: process.env }));
const call = async (name, args) => (await client.callTool({ name, arguments: args })).content;
console.log(
  JSON.stringify({
    tools: (await client.listTools()).tools.map((tool) => tool.name),
    prompt: await client.getPrompt({ name: (await client.listPrompts()).prompts[0].name }),
    found: await call("search_tools", { query: "sum of two numbers" }),
    image: await call("call_tool", { tool: "everything/get-tiny-image" }),
    proposed: await call("remember", { text: "The SDK was here." }),
  }),
);
await client.close();
