"""Clients that share no code with Segue, through `segue acp` and `/acp` to real agents. Run it inside a lab."""

import argparse
import contextlib
import os
import subprocess
import sys
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from check import expect
from suite import Turn, listed, model_log, segue

SDK = Path(os.environ["ACP_LAB_SDK"])
HOME = Path.home()


def run(*command, code=0, **env):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=90, check=False, env=os.environ | env)
    # The SDK only logs a frame that it cannot read.
    expect(done.returncode == code and "Error handling" not in done.stderr, f"exit {done.returncode}: {done.stdout[-500:]} {done.stderr[-900:]}")
    return done.stdout


def tapped(*flags):
    """A program that is `segue acp`, and keeps both sides' frames."""
    program, record = Path.cwd().with_suffix(".sh"), f"{frames}/{Path.cwd().name}-$$"
    program.write_text(f'#!/bin/bash\nexec segue acp {" ".join(flags)} < <(exec tee "{record}.asked") > >(exec tee "{record}.told")\n')
    program.chmod(0o755)
    return str(program)


@contextlib.contextmanager
def listener(scheme):
    with subprocess.Popen(["segue", "serve", "--listen", "0"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            url = server.stdout.readline().strip().rstrip("/").replace("http", scheme, 1)
            yield f"{url}/acp", segue("devices", "add", Path.cwd().name).stdout.strip()
        finally:
            server.terminate()


def typescript(transport, version, agent):
    known = len(model_log())
    with contextlib.nullcontext(("segue", "")) if transport == "stdio" else listener(transport) as (place, token):
        run("node", SDK / "editor.mjs", version, place, agent, frames / Path.cwd().name, SEGUE_TOKEN=token)
    heard = "unsaved marmalade" in "".join(model_log()[known:])
    # Claude reads the disk itself, and Gemini is not offered reading.
    expect(heard == (version == "v1" and agent == "qwen"), "the model read the wrong text")


def acpx(agent):
    command = ["node", SDK.parent / "acpx/node_modules/.bin/acpx", "--agent", tapped("-a", agent), "--ttl", "30", "--format", "quiet"]
    Path("a.txt").write_text("before\n")
    edit = f"%%read {Path.cwd()}/a.txt%% %%write {Path.cwd()}/a.txt after%% %%say Written.%%"
    run(*command, "--deny-all", "exec", edit, code=5)
    expect(Path("a.txt").read_text() == "before\n")
    expect("Written." in run(*command, "--approve-all", "exec", edit) and Path("a.txt").read_text().strip() == "after")
    run(*command, "exec", "%%fail 400%%", code=1)
    run(*command, "sessions", "new")
    run(*command, "prompt", "The password is marmalade. %%say Noted.%%")
    run(*command, "set", "agent", "gemini" if agent == "claude" else "claude")
    expect("history=yes" in run(*command, "prompt", "%%recall marmalade%%"))
    expect(listed("threads")[0]["agent"] != agent, "the agent was not switched")
    run(*command, "sessions", "close")


def rust(example, agent):
    asks = example.startswith("yolo")
    prompt = f"%%write {Path.cwd()}/a.txt made%% %%say Written.%%"
    printed = run(SDK.parent / "rust-clients/bin" / example, "--command", tapped("-a", agent, "--allow", "read" if asks else "edit"), prompt)
    expect("Written." in printed and Path("a.txt").read_text().strip() == "made", printed)


def bridge(scheme, agent):
    """Segue as its own client."""
    segue("config", "set", "defaults.agent", agent)
    with listener(scheme) as (url, token):
        segue("agents", "add", "far", "--url", url, "--token-env", "FAR_TOKEN")
        prompt = f"%%write {Path.cwd()}/a.txt made%% %%say Written.%%"
        turn = Turn(segue("run", "-a", "far", "--allow", "all", "--json", prompt, code=None, env=os.environ | {"FAR_TOKEN": token}))
        expect("Written." in turn.ends("done").said and Path("a.txt").read_text().strip() == "made", turn.said)


CASES = {
    typescript: [(transport, version, "claude") for transport in ("stdio", "ws", "http") for version in ("v1", "v2")]
    + [("stdio", "v1", "gemini"), ("ws", "v2", "gemini"), ("http", "v1", "qwen"), ("stdio", "v1", "qwen")],
    acpx: [("claude",), ("gemini",)],
    bridge: [("ws", "claude"), ("http", "claude")],
    rust: [(example, agent) for example in ("v2_one_shot_client", "yolo_one_shot_client") for agent in ("claude", "gemini")],
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--frames", type=Path, default=HOME, metavar="DIR", help="keep the frames there, for validate.mjs")
parser.add_argument("--agents", default="claude,gemini", help="of claude, gemini and qwen, which alone reads through its client")
parser.add_argument("clients", nargs="*", default=["typescript", "acpx", "bridge"], help="of typescript, acpx, bridge and rust")
options = parser.parse_args()
frames, failures = options.frames.absolute(), []
cases = [(client, case) for client in CASES if client.__name__ in options.clients for case in CASES[client]]
cases = [(client, case) for client, case in cases if case[-1] in options.agents.split(",")]
for client, case in cases:
    name = "-".join([client.__name__, *case])
    (HOME / name).mkdir()
    os.chdir(HOME / name)
    try:
        client(*case)
    except (AssertionError, OSError, subprocess.TimeoutExpired) as error:
        failures.append(f"{name}: {error!r} in {error.__traceback__.tb_next.tb_lineno}"[:1800])
    segue("daemon", "stop")
print(*failures, f"{len(cases) - len(failures)} passed, {len(failures)} failed", sep="\n")
sys.exit(bool(failures) or not cases)
