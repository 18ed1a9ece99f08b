#!/usr/bin/env python3
"""Carry threads between real agents: switch, fail over and steer. Run it through `enter`."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

sys.dont_write_bytecode = True
from check import expect, wait_for
from suite import NAMES, Turn, last_request, model_log, segue

AGENTS = [name for name in NAMES if "@" not in name]


def turn(agent, prompt, *flags):
    return Turn(segue("run", "-a", agent, "--allow", "all", "--json", "--timeout", "60s", *flags, prompt, code=None))


def switch():
    """One thread through every agent and back. Each model has every earlier turn, once."""
    for number, agent in enumerate(AGENTS + AGENTS[-2::-1]):
        turn(agent, f"The word is fact-{number}-end.\n%%say Noted.%%", "-t", "relay").ends("done")
        heard = json.dumps([message["text"] for message in json.loads(last_request())["messages"]])
        counts = [heard.count(f"fact-{earlier}-end") for earlier in range(number + 1)]
        expect(set(counts) == {1}, f"{agent} in turn {number + 1} heard the turns this often: {counts}")
    return f"{len(AGENTS)} agents, there and back"


def fail_over(agent):
    spare, file = "kimi" if agent == "codex" else "codex", Path.cwd() / f"{agent}.txt"
    start = len(model_log())
    ran = turn(agent, f"%%write {file} made%% %%fail 429 first%% %%say Finished.%%", "--fallback", spare).ends("done")
    requests = [json.loads(line) for line in model_log()[start:]]
    refused = next(request for request in requests if request["status"] == 429)
    briefed = next(request for request in requests if not request["aside"] and "<brief>" in json.dumps(request["messages"]))
    expect(file.name in ran.of("briefed")[0]["text"] and "Finished." in ran.said, ran.of("briefed"))
    return f"{spare}'s model had the work {briefed['time'] - refused['time']:.1f} s after the first 429"


def steer(agent):
    thread = segue("run", "-a", agent, "--allow", "all", "--detach", "%%say Begun.%% %%run sleep 3%% %%say Unsteered.%%").stdout.strip()
    wait_for(lambda: "Begun." in segue("show", "--format", "quiet").stdout, 60)
    ran = turn_of(thread, "%%say Steered.%%")
    expect("Steered." in ran.said and len(ran.of("turn_ended")) == 1, ran.said)
    expect(bool(ran.of("continued")) == (agent not in ("claude", "codex", "kimi")), ran.of("note"))
    return "by a cancel" if ran.of("continued") else "mid-turn"


def turn_of(thread, message):
    return Turn(segue("run", "-t", thread, "--steer", "--json", message, code=None)).ends("done")


def steer_over_v1(agent):
    segue("config", "set", f"agents.{agent}.protocol", "1")
    try:
        return steer(agent)
    finally:
        segue("config", "unset", f"agents.{agent}.protocol")


# Codex is the others' fallback, so it hits its own limit last.
CHECKS = [
    (switch, []),
    *[(steer, [agent]) for agent in ("claude", "codex", "kimi", "gemini")],
    *[(steer_over_v1, [agent]) for agent in ("claude", "codex")],
    *[(fail_over, [agent]) for agent in ("claude", "gemini", "copilot", "codex")],
]


def main():
    expect("ACP_LAB_URL" in os.environ, "run it through enter")
    (Path.home() / "handoff").mkdir()
    os.chdir(Path.home() / "handoff")
    subprocess.run(["git", "init", "-q"], check=True)
    failures = 0
    for check, arguments in CHECKS:
        if sys.argv[1:] and check.__name__ not in sys.argv[1:]:
            continue
        started = time.monotonic()
        try:
            result = f"ok: {check(*arguments)}"
        except (AssertionError, StopIteration, subprocess.SubprocessError) as error:
            result, failures = f"FAIL: {str(error)[:1500]}", failures + 1
        segue("daemon", "stop")
        print(check.__name__, *arguments, result, f"({time.monotonic() - started:.0f} s)", flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
