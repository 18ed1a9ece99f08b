"""Segue against an agent on the official TypeScript SDK, over each transport and version. Run it inside a lab."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from check import expect, wait_for
from suite import Turn, segue

AGENT = ["node", f"{os.environ['ACP_LAB_SDK']}/agent.mjs"]
TOKEN = "a-token-for-the-sdk"


@contextlib.contextmanager
def agent(transport, offered):
    if transport == "stdio":
        segue("agents", "add", "sdk", "--", *AGENT, "stdio", offered)
        yield
        return
    with subprocess.Popen([*AGENT, transport, offered], stdout=subprocess.PIPE, env=os.environ | {"SDK_AGENT_TOKEN": TOKEN}) as server:
        try:
            url = f"{transport}://127.0.0.1:{int(server.stdout.readline())}/acp"
            segue("agents", "add", "sdk", "--url", url, "--token-env", "SDK_TOKEN", "--remote-cwd", "/srv/far")
            yield
        finally:
            server.kill()


def turn(prompt, *flags, token=TOKEN):
    return Turn(segue("run", "-a", "sdk", "--json", *flags, prompt, code=None, env=os.environ | {"SDK_TOKEN": token}))


def examine(transport, offered):
    expect(turn("hello").ends("done").said == f"echo: hello ({offered.replace('any', 'v2')})")
    expect(turn("ask", "-c").ends("needs_approval").said == "rejected")
    expect(turn("ask", "-c", "--allow", "all").ends("done").said == "allowed")
    segue("run", "-c", "--detach", "hang", env=os.environ | {"SDK_TOKEN": TOKEN})
    wait_for(lambda: "hanging" in segue("show", "--format", "quiet").stdout)
    segue("daemon", "restart")
    segue("cancel")
    segue("wait", code=130)
    if transport == "stdio":
        return
    expect(turn("cwd", "-c").ends("done").said == "/srv/far")
    turn("drop", "-c").ends("interrupted")
    expect(turn("recall", "-c").ends("done").said.startswith("hello|ask|ask|hang|cwd"))
    refused = turn("hello", token="the-wrong-token").ends("sign_in")
    expect("the-wrong-token" not in refused.errors + str(refused.events))


os.chdir(Path.home())
failures = []
cases = [(transport, offered) for transport in ("stdio", "ws", "http") for offered in ("v1", "v2", "any")]
for case in cases:
    try:
        with agent(*case):
            examine(*case)
    except AssertionError as error:
        failures.append(f"{' '.join(case)}: {error!r} in {error.__traceback__.tb_next.tb_lineno}"[:1500])
    segue("daemon", "stop")
print(*failures, f"{len(cases) - len(failures)} passed, {len(failures)} failed", sep="\n")
sys.exit(bool(failures))
