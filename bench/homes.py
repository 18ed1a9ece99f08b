"""Homes of any size, filled through Segue itself, and a client for each of its interfaces."""

import http.client
import json
import os
import random
import socket
import subprocess
import sys
import time
import urllib.parse
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import talker

PROJECTS = 25
EVENTS_PER_CALL = 4


class Api(http.client.HTTPConnection):
    def __init__(self, home):
        super().__init__("segue")
        self.home = home

    def connect(self):
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(str(self.home.dir / "segue/run/daemon.sock"))

    def send_for(self, method, path, body=None):
        self.request(method, f"/api/{path}", body)
        response = self.getresponse()
        text = response.read()
        if response.status != 200:
            raise RuntimeError(f"{path}: {text}")
        return text

    def get(self, name, **query):
        return self.send_for("GET", f"{name}?{urllib.parse.urlencode(query)}")

    def command(self, kind, **fields):
        return self.send_for("POST", "commands", json.dumps({"id": uuid.uuid4().hex, "type": kind, **fields}))


class Rpc:
    """`segue acp` or `segue mcp`."""

    def __init__(self, home, *args):
        self.process = subprocess.Popen([home.binary, *args], cwd=home.project(0), env=home.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def send(self, **frame):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **frame}).encode() + b"\n")
        self.process.stdin.flush()

    def call(self, method, **params):
        self.send(id="mine", method=method, params=params)
        reply = json.loads(next(line for line in self.process.stdout if b'"id":"mine"' in line))
        if "error" in reply or reply["result"].get("isError"):
            raise RuntimeError(f"{method}: {reply}")
        return reply["result"]

    def close(self):
        self.process.communicate()


class Home:
    def __init__(self, binary, directory):
        self.binary, self.dir, self.repository = binary, directory, directory / "repository"
        self.env = {"PATH": "/usr/bin:/bin", "HOME": str(directory), "SEGUE_HOME": str(directory / "segue"), "TALKER_WIRE": str(directory / "wire")}
        for number in range(PROJECTS):
            self.project(number).mkdir(parents=True, exist_ok=True)
        if not (directory / "segue").exists():
            self.segue("agents", "add", "talker", "--", sys.executable, "-B", talker.__file__)
            self.segue("config", "set", "defaults.agent", "talker")
            self.segue("config", "set", "defaults.allow", "all")
            self.segue("config", "set", "agents.talker.reuse", "true")

    def project(self, number):
        return self.dir / f"project{number}"

    def segue(self, *args, cwd=None):
        done = subprocess.run([self.binary, *args], cwd=cwd or self.project(0), env=self.env, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{args}: {done.stderr}")
        return done.stdout

    def daemon(self):
        return json.loads(self.segue("daemon", "status", "--json"))

    def processor_ms(self, pid):
        return sum(int((task / "schedstat").read_text().split()[0]) for task in Path(f"/proc/{pid}/task").iterdir()) / 1e6

    def settle(self):
        """Until the daemon has done its chores."""
        self.segue("search", "nothing")
        pid, before = self.daemon()["pid"], None
        while before is None or self.processor_ms(pid) - before > 5:
            before = self.processor_ms(pid)
            time.sleep(1.5)

    def wire_bytes(self):
        return sum(map(int, (self.dir / "wire").read_text().split()))

    def stored_bytes(self):
        self.segue("daemon", "stop")
        data = self.dir / "segue/data"
        return sum(file.stat().st_size for file in [*data.glob("log.db"), *data.glob("log.db-wal"), *data.glob("blobs/*/*")])

    def converse(self, name, project, orders, detached=False):
        api, chance = Api(self), random.Random(name)
        for order in orders:
            content = [{"type": "text", "text": f"{talker.excerpt(chance, talker.PROSE, chance.randrange(40, 600))} {order}"}]
            begun = json.loads(api.command("prompt", content=content, cwd=str(self.project(project)), env=self.env, target={"named": name}, detached=detached))
            while json.loads(api.get(f"threads/{begun['thread']}/turns/{begun['turn']}"))["last"] is None:
                time.sleep(0.003)

    def fill(self, threads, events, files):
        """One thread has a tenth of the events, and the sizes of the rest are spread widely. One in twenty is in the inbox."""
        self.segue("config", "set", "limits.idle_agents", str(2 * PROJECTS))
        self.segue("run", "-t", "usual", "@calls 100")
        chance, calls = random.Random(11), events // EVENTS_PER_CALL
        self.converse("longest", 0, ["@calls 250"] * max(1, calls // 2500))

        def plan(number):
            turns = chance.randrange(1, 4)
            return f"t{number}", int(PROJECTS ** chance.random()) - 1, [f"@calls {round(chance.expovariate(threads * 2 / (0.9 * calls)))}" for _ in range(turns)], number % 20 == 0

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda planned: self.converse(*planned), map(plan, range(threads))))
        self.segue("config", "unset", "limits.idle_agents")
        for number in range(files):
            file = self.repository / f"src/part{number // 1000}/unit{number // 20}/file{number}.py"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(talker.excerpt(chance, talker.CODE, 2000))
        commit = "git init -q; git add -A; git -c user.name=b -c user.email=b@example.com -c gc.auto=0 commit -qm all; git gc -q"
        subprocess.run(["sh", "-ec", commit], cwd=self.repository, env=self.env, check=True)
        os.sync()
