#!/usr/bin/env python3
"""Carry threads between real agents: switch, fail over, steer, adopt, fork, undo and share a process. Run it through `enter`."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

sys.dont_write_bytecode = True
from check import expect, wait_for
from suite import NAMES, Turn, last_request, listed, model_log, segue

AGENTS = [name for name in NAMES if "@" not in name]


def turn(agent, prompt, *flags):
    return Turn(segue("run", "-a", agent, "--allow", "all", "--json", "--timeout", "60s", *flags, prompt, code=None))


def heard(request=None):
    """All that the model was told in a request, by default its last."""
    return json.dumps([message["text"] for message in json.loads(request or last_request())["messages"]])


def tell(agent, thread, word, remembered, *flags):
    """One turn, whose model must have each of the `remembered` words once, and no other."""
    ran = turn(agent, f"The word is word-{word}-end.\n%%say Noted.%%", "-t", thread, *flags).ends("done")
    # Some agents go on talking to their model after the turn, about their own notes.
    own = (line for line in reversed(model_log()) if not json.loads(line)["aside"] and f"word-{word}-end" in line)
    words = sorted(re.findall(r"word-(\w+)-end", heard(next(own, None))))
    expect(words == sorted([*remembered, word]), f"{thread} on {agent} heard {words}")
    return ran


def capabilities(agent):
    return next(row for row in listed("agents") if row["id"] == agent)["capabilities"]


def keepers():
    return {path.stem for path in Path(Path.home(), ".local/share/segue/run").glob("k-*.pid")}


def share(agent):
    """Three threads take turns. Each has its own history, whether or not they share a process."""
    seen, times = set(), []
    for thread, word, remembered in [("a", "a1", []), ("b", "b1", []), ("a", "a2", ["a1"]), ("c", "c1", []), ("b", "b2", ["b1"]), ("a", "a3", ["a1", "a2"])]:
        ran = tell(agent, f"{agent}-{thread}", word, remembered)
        expect(not ran.of("briefed"), ran.of("note"))
        times.append(ran.of("turn_ended")[0]["durationMs"])
        seen |= keepers()
    expect(len(seen) == (3 if agent in ("pi", "codebuddy") else 1), f"{len(seen)} processes, {times} ms")
    # What the agent wrote down must be whole too.
    segue("daemon", "stop")
    tell(agent, f"{agent}-a", "a4", ["a1", "a2", "a3"])
    return f"{len(seen)} process(es), turns of {times} ms"


def branch(agent):
    """A fork has the past and not the future; an undo takes back a file and what was said."""
    trunk, file = f"{agent}-trunk", Path.cwd() / f"{agent}-undone.txt"
    tell(agent, trunk, "first", [])
    fork = listed("fork", trunk)
    turn(agent, f"The word is word-regret-end.\n%%write {file} made%% %%say Written.%%", "-t", trunk).ends("done")
    ran = tell(agent, fork["id"], "forked", ["first"])
    native = capabilities(agent)["fork"]
    expect(bool(ran.of("briefed")) != native, f"native: {native}, {ran.of('note')}")
    expect("+made" in segue("diff", trunk).stdout and listed("undo", trunk)["files"] == [file.name] and not file.exists(), "the undo")
    tell(agent, trunk, "last", ["first"])
    return "a native fork" if native else "a fork by brief"


def adopt():
    """A session of `claude -p` goes on in Claude's own session, and then on Codex."""
    subprocess.run(["claude", "-p", "The word is word-own-end.\n%%say Kept.%%"], stdin=subprocess.DEVNULL, capture_output=True, timeout=60, check=True)
    done = segue("threads", "--all", "--json")
    session = next(row for row in json.loads(done.stdout) if row["status"] == "external" and row["agent"] == "claude")
    thread = listed("adopt", session["id"])
    expect(thread["cwd"] == str(Path.cwd()) and "Kept." in segue("show", thread["id"]).stdout, thread)
    tell("codex", thread["id"], "next", ["own"])
    expect(tell("claude", thread["id"], "back", ["own", "next"]).of("session_opened")[0]["session"] == session["session"], "another session")
    return done.stderr.strip() or "every agent listed its sessions"


def adopt_again(agent):
    """A session whose thread was removed is the agent's own again."""
    session = tell(agent, f"{agent}-lost", "one", []).of("session_opened")[0]["session"]
    tell(agent, f"{agent}-lost", "two", ["one"])
    segue("rm", f"{agent}-lost")
    lists = capabilities(agent)["list"]
    thread = listed("adopt", agent if lists else f"{agent}/{session}")
    expect(thread["turns"] == 2 and segue("show", thread["id"]).stdout.count("Noted.\n") == 2, segue("show", thread["id"]).stdout)
    tell(agent, thread["id"], "three", ["one", "two"])
    return "from its list" if lists else "by its id"


def switch():
    """One thread through every agent and back. Each model has every earlier turn, once."""
    for number, agent in enumerate(AGENTS + AGENTS[-2::-1]):
        turn(agent, f"The word is fact-{number}-end.\n%%say Noted.%%", "-t", "relay").ends("done")
        counts = [heard().count(f"fact-{earlier}-end") for earlier in range(number + 1)]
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
    (adopt, []),
    (switch, []),
    *[(check, [agent]) for check in (share, branch, adopt_again) for agent in AGENTS],
    *[(steer, [agent]) for agent in ("claude", "codex", "kimi", "gemini")],
    *[(steer_over_v1, [agent]) for agent in ("claude", "codex")],
    *[(fail_over, [agent]) for agent in ("claude", "gemini", "copilot", "codex")],
]


def main(checks):
    expect("ACP_LAB_URL" in os.environ, "run it through enter")
    (Path.home() / "handoff").mkdir()
    os.chdir(Path.home() / "handoff")
    subprocess.run(["git", "init", "-q"], check=True)
    failures = 0
    for check, arguments in checks:
        if sys.argv[1:] and not {check.__name__, "-".join([check.__name__, *arguments])} & set(sys.argv[1:]):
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
    sys.exit(main(CHECKS))
