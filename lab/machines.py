#!/usr/bin/env python3
"""Try workers and a move on real agents, with a home for each machine. Run it through `enter`."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

sys.dont_write_bytecode = True
from check import expect, wait_for
from handoff import main
from jobs import enter_repository, sh
from suite import listed, segue

NATS = ("--nats", "nats://127.0.0.1:4222")


def machine(name):
    return os.environ | {"SEGUE_HOME": str(Path.home() / name)}


@contextlib.contextmanager
def running(name, *command):
    with subprocess.Popen(command, env=machine(name), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()
            process.wait()
            segue("daemon", "stop", env=machine(name))


def workers(*agents):
    """Each worker has one agent. Only the second may run the command that solves it."""
    enter_repository("workers", answer="4\n", solve="echo 5 > answer\n")
    with contextlib.ExitStack() as stack:
        stack.enter_context(running("nats", "/usr/sbin/nats-server", "-js", "-a", "127.0.0.1", "-sd", Path.home() / "nats/store"))
        wait_for(lambda: segue("worker", "list", *NATS, code=None).returncode == 0)
        for agent, flags in zip(agents, ((), ("--allow", "all")), strict=True):
            stack.enter_context(running(agent, "segue", "worker", "-a", agent, "--name", agent, *NATS, *flags))
        wait_for(lambda: len(listed("worker", "list", *NATS)) == 2)
        flags = ("-a", ",".join(agents), "--allow", "all", "--check", "grep -qx 5 answer", *NATS)
        result = listed("race", *flags, "%%run sh solve%% %%say Solved.%%")
    expect([attempt["outcome"] for attempt in result["attempts"]] == ["needs_approval", "done"], result)
    segue("land")
    expect(sh("cat answer") == "5\n")
    return f"{', '.join(agents)}: {result['durationMs']} ms"


def move(first, second):
    """Another agent on another machine goes on, with the files and with what was said."""
    enter_repository("laptop")
    segue("run", "-t", "far", "-a", first, "--allow", "edit", f"The word is giraffe. %%write {Path.cwd()}/note.txt kept%% %%say Noted.%%")
    with running("desk", "segue", "serve", "--listen", "7400"):
        token = {"SEGUE_TOKEN": segue("devices", "add", "laptop", env=machine("desk")).stdout}
        wait_for(lambda: segue("hosts", "add", "desk", "http://127.0.0.1:7400", code=None, env=os.environ | token).returncode == 0)
        moved = listed("move", "far", "desk:~/there")
        said = segue("--host", "desk", "run", "-t", "far", "-a", second, "--format", "quiet", "%%recall giraffe%%").stdout
    expect(sh(f"cat {moved['cwd']}/note.txt").strip() == "kept" and "history=yes" in said, said)
    return f"{first} to {second}"


if __name__ == "__main__":
    sys.exit(main([(workers, ["claude", "gemini"]), (move, ["claude", "codex"])]))
