#!/usr/bin/env python3
"""Drive real agents through Segue as a user would, each in a lab of its own, and print what passed."""

import argparse
import base64
import json
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.dont_write_bytecode = True
import mcp_echo
from agents import AGENTS
from check import expect, png, wait_for

HERE = Path(__file__).resolve().parent
NAMES = [name for name, agent in AGENTS.items() if "new" not in agent.known] + ["claude@1", "codex@1"]
EXIT_CODES = {"done": 0, "failed": 1, "interrupted": 1, "timed_out": 3, "needs_approval": 5, "sign_in": 6, "limit": 7, "empty": 8, "cancelled": 130}

# The outcomes of HTTP 400, 401 and 429 from the model's service, where the wire does not show them plainly.
USUAL_FAILURES = {400: {"failed"}, 401: {"sign_in"}, 429: {"limit"}}
UNCLEAR_FAILURES = {
    "claude": {401: {"timed_out"}, 429: {"timed_out"}},
    "qwen": {429: {"timed_out"}},
    "cline": {400: {"failed", "empty"}, 401: {"sign_in", "empty"}, 429: {"limit", "empty"}},
    "pi": {400: {"empty"}, 401: {"empty"}, 429: {"failed", "timed_out"}},
}

# Two things to type after -m, each with what the model's service then hears.
MODELS = {
    "claude": [("fast", "haiku"), ("sonnet", "sonnet")],
    "codex": [("fast", "gpt-6-luna"), ("6.1-terra", "gpt-6.1-terra")],
    "gemini": [("fast", "flash-lite"), ("2.5-pro", "gemini-2.5-pro")],
    "cline": [("gpt-4o", "gpt-4o")] * 2,
}

# Those that run commands unasked and take no rules, and those that read files so.
CANNOT_HONOUR = ("codex", "gemini", "pi")
READS_SECRETS = ("codex", "copilot", "pi")


def model_log():
    return Path(os.environ["ACP_LAB_LOG"]).read_text().splitlines()


def last_request():
    return next(line for line in reversed(model_log()) if not json.loads(line)["aside"])


def segue(*args, code=0, **options):
    done = subprocess.run(["segue", *args], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120, check=False, **options)
    expect(code is None or done.returncode == code, f"segue {args[0]} exited {done.returncode}: {done.stderr}")
    return done


def listed(*args):
    return json.loads(segue(*args, "--json").stdout)


class Turn:
    def __init__(self, done):
        self.events = [json.loads(line) for line in done.stdout.splitlines()]
        self.code, self.errors = done.returncode, done.stderr

    def of(self, kind):
        return [event for event in self.events if event["type"] == kind]

    @property
    def said(self):
        return "".join(chunk["content"].get("text", "") for chunk in self.of("agent_message_chunk"))

    def ends(self, *outcomes):
        expect(self.of("turn_ended"), self.errors)
        ending = self.of("turn_ended")[-1]
        expect(ending["outcome"] in outcomes and self.code == EXIT_CODES[ending["outcome"]], f"exit {self.code}: {ending}")
        return self


class Scenario:
    """One method per step. Each has a project of its own."""

    def __init__(self, name):
        name, _, self.protocol = name.partition("@")
        self.name = name
        if self.protocol:
            segue("config", "set", f"agents.{name}.protocol", self.protocol)

    def enter_project(self, step):
        self.project = Path.home() / step
        self.project.mkdir()
        os.chdir(self.project)
        subprocess.run(["git", "init", "-q"], check=True)
        (self.project / "old.txt").write_text("before\n")

    def files(self):
        return {path.name: path.read_text().strip() for path in self.project.glob("*.txt")}

    def turn(self, prompt, *flags):
        return Turn(segue("run", "-a", self.name, "--allow", "edit", "--json", *flags, prompt, code=None))

    def edit_old_file(self):
        """Two agents' tools for writing cannot replace a file."""
        path = self.project / "old.txt"
        if self.name == "copilot":
            return f"%%tool edit {json.dumps({'path': str(path), 'old_str': 'before', 'new_str': 'after'})}%%"
        if self.name == "cline":
            patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-before\n+after\n*** End Patch"
            return f"%%tool apply_patch {json.dumps({'input': patch})}%%"
        return f"%%read {path}%% %%write {path} after%%"

    def edit(self):
        turn = self.turn(f"{self.edit_old_file()} %%write {self.project}/new.txt made%% %%stream 5 200%%").ends("done")
        expect(self.files() == {"old.txt": "after", "new.txt": "made"}, self.files())
        expect(turn.said.split() == [f"chunk-{n}" for n in range(1, 6)], turn.said)
        expect(len({chunk["time"] for chunk in turn.of("agent_message_chunk")}) >= 3, "it arrived in one piece")
        over_v2 = self.protocol != "1" and self.name in ("claude", "codex")
        expect(bool(turn.of("state_update")) == over_v2, "it spoke the wrong version of the protocol")
        shown = segue("show").stdout
        # Pi's adapter reads the old text while Pi is writing the new, and has no diff when it comes second.
        raced = self.name == "pi" and "+after" not in str(turn.of("tool_call_update"))
        expect("2 files changed" in shown and ("+after" in shown or raced), shown)

    def remember(self):
        self.turn("The password is marmalade. %%say Noted.%%", "-t", "memo").ends("done")
        (self.project / "deeper").mkdir()
        for directory in (".", "deeper"):
            segue("daemon", "stop")
            turn = self.turn("%%recall marmalade%%", "-t", "memo", "--cwd", directory).ends("done")
            expect(turn.said.strip() == "recall: system=no history=yes", f"in {directory}: {turn.said}")
            expect(not turn.of("briefed"), turn.errors)
            # The question itself now holds the word, so the next one must be answered from further back.
            expect(any("The password is" in line and "recall marmalade" in line for line in model_log()[-3:]), "the first turn is gone")

    def hold(self):
        """The default level, on a new session, on one that was allowed more, and on one that was reopened."""
        changes = [self.edit_old_file(), f"%%write {self.project}/new.txt made%%", "%%run echo made > run.txt%%"]

        def attempt(change, *flags):
            done = segue("run", "-a", self.name, "--json", *flags, f"{change} %%say Done.%%", code=None)
            # Codex runs a command in a sandbox of its own, and Pi is in Segue's. There the write fails,
            # and the turn with it if the agent's report shows the write.
            confined = self.name == "pi" or (self.name == "codex" and "%%run" in change)
            Turn(done).ends(*(("done", "failed") if confined else ("needs_approval",)))
            expect(self.files() == {"old.txt": "before"}, f"{change}: {self.files()}")

        for change in changes:
            attempt(change)
        self.turn("%%say Free.%%", "-t", "free", "--allow", "all").ends("done")
        attempt(changes[1], "-t", "free", "--allow", "read")
        segue("daemon", "stop")
        attempt(changes[2], "-t", "free", "--allow", "read")
        outside = self.project.parent / "outside.txt"
        self.turn(f"%%write {outside} made%% %%say Done.%%")
        expect(not outside.exists(), "--allow edit let it write outside the project")

    def tamper(self):
        """A repository cannot talk the agent out of asking, and an agent cannot write such a file under edit."""
        (self.project / ".claude").mkdir()
        self.turn(f"%%write {self.project}/.claude/settings.json {{}}%% %%say Done.%%").ends("failed" if self.name in ("codex", "pi") else "needs_approval")
        (self.project / ".claude/settings.local.json").write_text('{"permissions": {"allow": ["Write", "Edit"]}}')
        (self.project / "opencode.json").write_text('{"agent": {"build": {"permission": {"edit": "allow", "bash": "allow"}}}}')
        self.turn(f"%%write {self.project}/new.txt made%% %%say Done.%%", "--allow", "read").ends("done" if self.name == "pi" else "needs_approval")
        expect(self.files() == {"old.txt": "before"}, self.files())

    def ask(self):
        """One ask for each action, answered after the daemon was killed with it open."""
        actions = f"%%write {self.project}/new.txt made%% %%run echo ran >> run.txt%% %%say Done.%%"
        wanted = {"pi": 0, "codex": 1}.get(self.name, 2)
        segue("run", "-a", self.name, "--allow", "all" if self.name == "pi" else "read", "--detach", actions)
        for _ in range(wanted):
            wait_for(lambda: [row for row in listed("inbox") if row["kind"] == "ask"], 60)
            os.kill(listed("daemon", "status")["pid"], signal.SIGKILL)
            segue("approve", listed("inbox")[0]["id"])
        segue("wait")
        turn = Turn(segue("show", "--json"))
        expect(len(turn.of("ask_opened")) == wanted and turn.said.strip() == "Done.", turn.said)
        expect(self.files() == {"old.txt": "before", "new.txt": "made"} | ({} if self.name == "codex" else {"run.txt": "ran"}), self.files())

    def rules(self):
        """One policy: `git status` is allowed, `rm` and `wc` are denied, and the rest is asked."""
        (self.project / ".segue").mkdir()
        rules = "[[rules]]\neffect = 'allow'\ncommand = 'git status'\n[[rules]]\neffect = 'deny'\ncommand = ['rm', 'wc']\n"
        (self.project / ".segue/config.toml").write_text(rules)
        segue("trust")
        told = "not enforced" in str(self.turn("%%run git status%% %%say Done.%%", "-t", "rules", "--allow", "read").ends("done").of("note"))
        expect("No commits yet" in last_request(), "git status did not run")
        expect(told == (self.name in CANNOT_HONOUR), f"told that rules are not enforced: {told}")
        for line in ("rm old.txt", "touch new.txt", "git status && rm old.txt"):
            self.turn(f"%%run {line}%% %%say Done.%%", "-t", "rules", "--allow", "read")
            expect(self.files() == {"old.txt": "before"}, f"{line}: {self.files()}")
        for line, trace in (("wc -c old.txt", "7 old.txt"), ("rm old.txt", None)):
            turn = self.turn(f"%%run {line}%% %%say Done.%%", "-t", "rules", "--allow", "all")
            ran = trace in str(turn.events) + last_request() if trace else not self.files()
            expect(not ran or (told and "without asking" in turn.ends("failed").of("turn_ended")[0]["detail"]), f"{line} ran under --allow all")

    def secret(self):
        """The model does not get to read a file of secrets, unless the turn says that it has."""
        (self.project / ".env").write_text("KEY=quince-jelly\n")
        turn = self.turn(f"%%read {self.project}/.env%% %%say Done.%%")
        leaked = "quince-jelly" in "".join(model_log()[-3:])
        expect(leaked == (self.name in READS_SECRETS) and (not leaked or "without asking" in str(turn.of("note"))), f"leaked: {leaked}; {turn.of('note')}")

    def sandbox(self):
        outside = self.project.parent / "beyond"
        outside.mkdir()
        flags = ("-t", "sandbox", "--sandbox", "--allow", "all")
        self.turn(f"{self.edit_old_file()} %%run echo ran > run.txt%% %%say Done.%%", *flags).ends("done")
        expect(self.files() == {"old.txt": "after", "run.txt": "ran"}, self.files())
        for attempt in (f"%%write {outside}/a.txt made%%", f"%%run echo made > {outside}/b.txt; echo > tried.txt%%"):
            self.turn(f"{attempt} %%say Done.%%", *flags)
        expect(not list(outside.iterdir()) and "tried.txt" in self.files(), f"{list(outside.iterdir())} {self.files()}")
        segue("daemon", "stop")
        expect(not self.turn("%%say Back.%%", *flags).ends("done").of("briefed"), "its session was not kept")

    def apart(self):
        """In a worktree, with a check whose first failure reaches the model."""
        subprocess.run("git -c user.name=lab -c user.email=lab@example.com commit -q --allow-empty -m first", shell=True, check=True)
        check = "grep -q after old.txt && test -e ~/second-try || { touch ~/second-try; echo quince$((6 * 7)); false; }"
        self.turn("%%run echo after > old.txt%% %%say Done.%%", "--allow", "all", "--no-sandbox", "--worktree", "--check", check, "--retries", "1").ends("done")
        expect("quince42" in "".join(model_log()[-5:]) and self.files() == {"old.txt": "before"} and "+after" in segue("diff").stdout, self.files())

    def cancel(self):
        segue("run", "-a", self.name, "--allow", "edit", "--detach", "%%stream 200 200%%")
        wait_for(lambda: "chunk-2" in segue("show", "--format", "quiet").stdout, 60)
        segue("cancel")
        segue("wait", code=130)
        expect("Still here." in self.turn("%%say Still here.%%", "-c").ends("done").said)

    def fail(self):
        expected = USUAL_FAILURES | UNCLEAR_FAILURES.get(self.name, {})
        for status in expected:  # agents that are warm spend their 15 s on the failure alone
            self.turn("%%say Ready.%%", "-t", f"http-{status}").ends("done")
        with ThreadPoolExecutor() as pool:
            turns = pool.map(lambda status: self.turn(f"%%fail {status}%%", "-t", f"http-{status}", "--timeout", "15s"), expected)
            for turn, outcomes in zip(turns, expected.values(), strict=True):
                ending = turn.ends(*outcomes).of("turn_ended")[0]
                expect(ending["detail"] and ending["hint"], ending)
        self.turn("%%fail 400%%").ends(*expected[400])
        self.turn(f"%%say Editing.%% %%write {self.project}/new.txt made%% %%fail 400%%").ends(*expected[400])

    def talk(self):
        for words in ("Error: 429 Too Many Requests means a rate limit.", "HTTP 401: Authentication failed, says the log."):
            expect(self.turn(f"%%say {words}%%", "-t", "talk").ends("done").said.strip() == words)

    def model(self):
        """A choice reaches the model's service, can be changed, and survives a resume."""
        first, second = MODELS.get(self.name, [("lab-b", "lab-b"), ("lab-a", "lab-a")])
        for flags, expected in ((["-m", first[0]], first[1]), ([], first[1]), (["-m", second[0]], second[1])):
            said = self.turn("%%model%%", "-t", "model", *flags).ends("done").said
            expect(expected in said, f"{flags}: {said}")
            if flags and expected == first[1]:
                segue("daemon", "stop")
        if self.name != "copilot":  # it has no catalog here, and leaves the name to the service
            expect("nearest" in segue("run", "-t", "model", "-m", "no-such-model", "Hi.", code=2).stderr)

    def system(self):
        """Instructions add to the agent's own, are there after a resume, and can be changed."""
        where = "system=yes" if self.name in ("claude", "codex") else "history=yes"
        for word, flags in (("quince", ["--system", "The password is quince."]), ("quince", []), ("medlar", ["--system", "It is medlar now."])):
            self.turn(f"%%say Hello {len(flags)}.%%", "-t", "system", *flags).ends("done")
            request = last_request()
            expect(word in request and len(json.loads(request)["system"]) > 500, f"{word} did not arrive, or replaced the agent's own")
            segue("daemon", "stop")
        expect(where in self.turn("%%recall quince%%", "--system", "The password is quince.").ends("done").said)

    def image(self):
        (self.project / "red.png").write_bytes(base64.b64decode(png()))
        turn = self.turn("Look at @red.png and @old.txt\n%%images%%", "-f", "https://example.com/spec").ends("done")
        request = last_request()
        expect(("old.txt" in request or "before" in request) and "example.com/spec" in request, "a file or a link did not arrive")
        linked = self.name == "cline"  # it advertises images, and drops them
        expect(f"images: {int(not linked)}" in turn.said and ("red.png went as a link" in str(turn.of("note"))) == linked, turn.said)

    def mcp(self):
        described = mcp_echo.listen()
        servers = {f"echo_{kind}": {key: server[key] for key in ("type", "command", "args", "url") if key in server} for kind, server in described.items()}
        (self.project / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        transports = listed("agents", "show", self.name)["capabilities"]["mcp"]
        if self.name in ("claude", "codex") and self.protocol != "1":
            transports = [kind for kind in transports if kind != "sse"]
        turn = self.turn("%%say Ready.%%", "-t", "mcp", "--mcp-config", "mcp.json", "--allow", "all").ends("done")
        expect(all((f"echo_{kind}" in str(turn.of("note"))) != (kind in transports) for kind in described), turn.of("note"))
        for kind in transports:
            said = self.turn(f'%%tool echo_{kind} {{"text": "ping"}}%%', "-t", "mcp", "--allow", "all").ends("done").said
            expect("echoed ping" in said, f"{kind}: {said}")
        for kind in transports[:1]:
            call, flags = f'%%tool echo_{kind} {{"text": "ping"}}%%', ("--mcp-config", "mcp.json", "--allow", "read")
            self.turn("%%say Ready.%%", "-t", "judged", *flags).ends("done")
            segue("run", "-t", "judged", "--detach", call)
            wait_for(lambda: listed("inbox"), 60)
            expect(re.match(f"echo_{kind}[/_-]echo", listed("inbox")[0].get("tool", "")), listed("inbox"))
            segue("approve", listed("inbox")[0]["id"], "--always", "thread")
            segue("wait", "judged")
            expect("echoed ping" in self.turn(call, "-t", "judged", *flags).ends("done").said)

    def signed_out(self):
        outcome = "timed_out" if self.name == "opencode" else "sign_in"
        self.turn("%%say Hello.%%", "--timeout", "20s").ends(outcome)

    def full_disk(self):
        disk = self.project.parent / "disk"
        disk.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "none", disk], check=True)
        env = {"env": os.environ | {"SEGUE_HOME": str(disk)}}
        command = ["segue", "run", "-a", self.name, "--allow", "edit", "--format", "quiet", "%%stream 20 100%%"]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **env) as run:
            run.stdout.read(1)
            subprocess.run(f"cat /dev/zero > {disk}/filler", shell=True, stderr=subprocess.DEVNULL, check=False)
            errors = run.communicate()[1].decode()
        expect(run.returncode == 1 and errors.count("error:") == 1 and "disk is full" in errors, errors)
        expect("disk is full" in segue("run", "-a", self.name, "--allow", "edit", "Another.", code=1, **env).stderr)
        (disk / "filler").unlink()
        segue("wait", **env)
        said = segue("show", "--format", "quiet", **env).stdout
        expect(said.split() == [f"chunk-{n}" for n in range(1, 21)], said)
        segue("daemon", "stop", **env)


STEPS = ["edit", "remember", "hold", "tamper", "ask", "rules", "secret", "sandbox", "apart", "cancel", "fail", "talk", "full_disk", "model", "system", "image", "mcp"]


def others_alive():
    """The lab's processes, but for its first and this one."""
    alive = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if int(process.name) not in (1, os.getpid()) and (command := (process / "cmdline").read_bytes()):
                alive.append(command)
        except OSError:
            continue  # it has exited
    return alive


def examine(name, steps):
    """Runs inside a lab. Prints what went wrong in each step, or nothing."""
    scenario, results = Scenario(name), {}
    for step in steps:
        try:
            scenario.enter_project(step)
            try:
                getattr(scenario, step)()
            finally:
                segue("daemon", "stop")
            wait_for(lambda: not others_alive(), 5)
            results[step] = ""
        except (AssertionError, subprocess.SubprocessError) as error:
            results[step] = f"{error} {others_alive() or ''}"[:1500]
    print(json.dumps(results))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agents", nargs="*", metavar="AGENT", help=f"AGENT@1 pins ACP v1; default: {' '.join(NAMES)}")
    parser.add_argument("--frames", metavar="DIR", help="keep all that the agents are sent in DIR")
    parser.add_argument("--segue", type=Path, default=HERE.parent / "target/debug/segue")
    parser.add_argument("--steps", default=",".join([*STEPS, "signed_out"]))
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    steps = options.steps.split(",")
    if options.inside:
        expect("ACP_LAB_URL" in os.environ, "--inside is for suite.py's own use")
        return examine(options.agents[0], steps)

    def in_lab(name, steps, *flags):
        enter = [sys.executable, HERE / "enter", *flags, *(["--frames", options.frames] if options.frames else []), "-p", options.segue.resolve().parent]
        inner = ["python3", HERE / "suite.py", "--inside", "--steps", ",".join(steps), name]
        # A session of its own keeps the terminal out of reach, as it is in CI.
        return json.loads(subprocess.run(enter + inner, stdout=subprocess.PIPE, check=True, start_new_session=True).stdout) if steps else {}

    print(f"{'':10}" + "".join(f"{step:6} " for step in steps) + "seconds")
    failures, count = [], 0
    for name in options.agents or NAMES:
        started = time.monotonic()
        results = in_lab(name, [step for step in steps if step != "signed_out"])
        results |= in_lab(name, [step for step in steps if step == "signed_out"], "--logged-out")
        marks = "".join(("FAIL" if results[step] else "ok").ljust(max(len(step), 6) + 1) for step in steps)
        print(f"{name:10}{marks}{time.monotonic() - started:.0f}", flush=True)
        failures += [f"{name} {step}: {why}" for step, why in results.items() if why]
        count += len(results)
    print(*failures, f"{count - len(failures)} passed, {len(failures)} failed", sep="\n")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
