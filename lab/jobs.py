#!/usr/bin/env python3
"""Try races, flows, batches and delegation on real agents. Run it through `enter`."""

import json
import os
import subprocess
import sys
from pathlib import Path

sys.dont_write_bytecode = True
from check import expect
from handoff import AGENTS, main, turn
from suite import listed, segue

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"


def sh(line):
    return subprocess.run(line, shell=True, stdout=subprocess.PIPE, text=True, check=True).stdout


def enter_repository(name, **files):
    project = Path.home() / name
    project.mkdir()
    os.chdir(project)
    for file, text in files.items():
        Path(file).write_text(text)
    sh("git init -q && git add -A && git -c user.name=lab -c user.email=lab@example.com commit -q --allow-empty -m first")


def later(value):
    """JSON whose directives are for the model that reads it, and not for the one that writes it."""
    return json.dumps(value).replace("%", "\\u0025")


def race(*agents):
    """The second attempt is right, and lands beside what the user has not committed."""
    enter_repository(f"race-{agents[0]}", answer="4\n", notes="old\n", solve="echo $((3 + ${PWD##*-})) > answer\n")
    sh("echo before >> notes; echo mine > untracked")
    flags = ("-a", ",".join(agents), "--allow-command", "sh solve", "--check", "grep -qx 5 answer")
    result = listed("race", *flags, "%%run sh solve%% %%say Solved.%%")
    expect(result["winner"] == agents[1] and [attempt["check"] for attempt in result["attempts"]] == [False, True, False], result)
    sh("echo after >> notes")
    segue("land")
    expect(sh("cat answer notes untracked").split() == ["5", "old", "before", "after", "mine"], sh("git diff"))
    slowest = max(attempt["durationMs"] for attempt in result["attempts"])
    return f"{', '.join(agents)}: {result['durationMs']} ms, with a slowest attempt of {slowest}"


def review():
    """The reviewer's model is scripted by the diff, so it has seen it. It sends the editor back once."""
    task = "%%run sh edit%% %%say Edited.%%"
    first, second = (f"%%say {later({'approved': not issues, 'issues': issues, 'summary': 'Fine.'})}%%\n" for issues in ([task], []))
    enter_repository("review", first=first, second=second, work="", edit="if test -s work; then cp second work; else cp first work; fi\n")
    job = listed("flow", str(EXAMPLES / "review.toml"), "--allow-command", "sh edit", task)
    agents = [task["agent"] for task in job["tasks"] if "agent" in task]
    expect(job["output"] == "Fine." and agents == ["claude", "codex"] * 2 and Path("work").read_text() == second, job)
    return "two rounds on Claude and Codex"


def delegate(parent, child):
    enter_repository(f"delegate-{parent}")
    request = {"agent": child, "prompt": f"%%write {Path.cwd()}/made.txt quince%% %%say The word is medlar.%%"}
    flags = ("-t", "parent", "--allow", "edit", "--allow-command", "segue run")
    turn(parent, f"%%tool start_agent {later(request)}%%", *flags).ends("done")
    thread = next(row for row in listed("threads", "--here") if "parent" in row)
    said = turn(parent, f"%%tool wait_for_agent {json.dumps({'thread': thread['id']})}%%", *flags).ends("done").said
    expect("medlar" in said and Path("made.txt").exists() and (thread["agent"], thread["allow"]) == (child, "edit"), said)
    return f"to {child}"


def batch():
    enter_repository("batch", rows="word;agent\r\n" + "".join(f"{agent}-{n};{agent}\r\n" for n in range(2) for agent in AGENTS))
    job = listed("batch", "rows", "%%say {{ word }}%%", "--parallel", "3")
    expect(all(row["output"] == row["input"]["word"] and row["agent"] == row["input"]["agent"] for row in job["results"]), job["results"])
    return f"{job['done']} rows on {len(AGENTS)} agents"


CHECKS = [(race, ["claude", "codex", "gemini"]), (race, ["pi", "opencode", "copilot"]), (review, []), (delegate, ["claude", "gemini"]), (batch, [])]

if __name__ == "__main__":
    sys.exit(main(CHECKS))
