#!/usr/bin/env python3
"""Try memory, the gateway and token counts on real agents and MCP's reference servers. Run it through `enter`."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

sys.dont_write_bytecode = True
from check import expect, wait_for
from handoff import AGENTS, heard, main, turn
from model import TOKENS_IN, TOKENS_OUT
from suite import last_request, listed, model_log, segue

SDK = Path(shutil.which("node")).readlink().parent.parent / "sdk"
BY_SHELL = ("cline", "pi")
COUNTS_NOTHING = ("kimi", "cline", "codebuddy", "pi")
# After a turn, Qwen makes requests that it reports nowhere.
QWENS_OWN = ("managed memory extraction subagent", "[SUGGESTION MODE:")


def reference(name, *args):
    return {"command": "node", "args": [str(SDK / f"node_modules/@modelcontextprotocol/server-{name}/dist/index.js"), *args]}


def servers(**named):
    path = Path.home() / "mcp.json"
    path.write_text(json.dumps({"mcpServers": named}))
    return "--mcp-config", str(path)


def own_tool(agent, name, **arguments):
    return f"%%run segue mcp call {name} '{json.dumps(arguments)}'%%" if agent in BY_SHELL else f"%%tool {name} {json.dumps(arguments)}%%"


@contextlib.contextmanager
def listening(mode, port):
    """The reference server that has a bit of everything, on the lab's own loopback."""

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = ["node", *reference("everything", mode)["args"]]
    with subprocess.Popen(command, env=os.environ | {"PORT": str(port)}, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(is_up, 30)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def decision():
    """What is accepted in a Claude thread reaches Gemini in another worktree, and in no other project."""
    git = "git -c user.name=lab -c user.email=lab@example.com commit -q --allow-empty -m first && git worktree add -q ../second && git init -q ../other"
    subprocess.run(git, shell=True, check=True)
    turn("claude", own_tool("claude", "remember", text="Invoices are rounded by the marmalade rule.", kind="decision"), "--allow", "read").ends("done")
    segue("approve", listed("inbox")[0]["id"])
    for place, reaches in (("../second", True), ("../other", False)):
        turn("gemini", "Fix the invoice totals.\n%%say Done.%%", "--cwd", place).ends("done")
        expect(("marmalade" in heard()) == reaches, f"{place}: {heard()[-500:]}")
    return "reached the worktree alone"


def gateway(agent):
    """The model finds a tool and calls it. Only the real tool is asked about, and only once."""
    Path("note.txt").write_text("quince jelly")
    flags = servers(everything=reference("everything") | {"gateway": True}, files=reference("filesystem", os.getcwd()) | {"gateway": True})
    flags = (*flags, "-t", f"gateway-{agent}", "--allow", "read")
    said = turn(agent, own_tool(agent, "search_tools", query="sum of two numbers"), *flags).ends("done").said
    expect("everything/get-sum" in said and "get-tiny-image" not in last_request(), said)
    segue("run", "--detach", *flags, own_tool(agent, "call_tool", tool="files/read_text_file", arguments={"path": f"{os.getcwd()}/note.txt"}))
    wait_for(lambda: listed("inbox"), 60)
    expect(listed("inbox")[0].get("tool") == "files/read_text_file", listed("inbox"))
    segue("approve", listed("inbox")[0]["id"])
    segue("wait")
    expect("quince jelly" in last_request(), segue("show").stdout[-1000:])
    return "through the shell" if agent in BY_SHELL else "over MCP"


def bridges():
    """Each agent gets a server whose transport it lacks, and a sandbox keeps the gateway."""
    with listening("sse", 3101) as sse, listening("streamableHttp", 3102) as http:
        cases = [
            ("copilot", reference("everything"), ()),
            ("codex", {"type": "sse", "url": f"{sse}/sse"}, ()),
            ("pi", {"url": f"{http}/mcp"}, ()),
            ("claude", {"url": f"{http}/mcp", "gateway": True}, ("--sandbox",)),
        ]
        for agent, server, flags in cases:
            said = turn(agent, own_tool(agent, "call_tool", tool="far/get-sum", arguments={"a": 19, "b": 23}), *servers(far=server), *flags).ends("done").said
            expect("is 42" in said, f"{agent}: {said}")
    return "stdio for Copilot, SSE for Codex, HTTP for Pi and in a sandbox"


def tool_text():
    """On an agent that sends every tool's description with every request."""

    def size(*flags):
        turn("opencode", "%%say Hello.%%", *flags).ends("done")
        request = json.loads(last_request())
        segue("daemon", "stop")
        return len(request["tools"]), request["tool_bytes"]

    many = {f"all{n}": reference("everything") for n in range(7)} | {f"files{n}": reference("filesystem", os.getcwd()) for n in range(8)}
    _, behind = size(*servers(**{name: server | {"gateway": True} for name, server in many.items()}))
    segue("config", "set", "tools.own", "false")
    (own_tools, own), (all_tools, direct) = size(), size(*servers(**many))
    segue("config", "unset", "tools.own")
    figures = f"{all_tools - own_tools} tools: {direct - own} bytes direct, {behind - own} with Segue's own, {(direct - own) / (behind - own):.0f} times less"
    expect(all_tools - own_tools >= 200 and direct - own >= 20 * (behind - own), figures)
    return figures


def sdk_client():
    segue("config", "set", "mcp_servers.everything", f"{{command = 'node', args = {reference('everything')['args']}}}")
    got = json.loads(subprocess.run(["node", SDK / "mcp-client.mjs"], stdout=subprocess.PIPE, check=True, timeout=60).stdout)
    segue("config", "unset", "mcp_servers")
    expect(len(got["tools"]) == 10 and "everything/get-sum" in str(got["found"]) and "segue agents add" in str(got["prompt"]), got)
    expect(any(block["type"] == "image" for block in got["image"]), got["image"])
    segue("deny", listed("inbox")[0]["id"])
    return "tools, prompts, an image and a proposal"


def tokens(agent):
    """`usage` has what the model served, across a restart. Agents leave out their requests for titles."""
    project = Path.home() / f"tokens-{agent}"
    project.mkdir()
    before = len(model_log())
    for prompt in ("%%say One.%%" if agent == "opencode" else "%%run echo hi%% %%say One.%%", "%%say Two.%%"):
        turn(agent, prompt, "-t", "tokens", "--cwd", str(project)).ends("done")
        segue("daemon", "stop")
    requests = [line for line in model_log()[before:] if not json.loads(line)["aside"] and not any(mark in line for mark in QWENS_OWN)]
    served = len(requests) * (TOKENS_IN + TOKENS_OUT)
    row = json.loads(segue("usage", "--here", "--json", cwd=project).stdout)["agents"][0]
    expect(row["totalTokens"] == (None if agent in COUNTS_NOTHING else served) and row["turns"] == 2, f"{served} served: {row}")
    return f"{row['totalTokens']} of {served}, cost {row['cost']}"


CHECKS = [(decision, []), (sdk_client, []), (bridges, []), (tool_text, [])] + [(check, [agent]) for check in (gateway, tokens) for agent in AGENTS]

if __name__ == "__main__":
    sys.exit(main(CHECKS))
