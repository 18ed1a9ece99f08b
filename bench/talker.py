"""An ACP agent whose traffic is like a coding agent's, made of Python's own sources and manual.

It obeys `@calls N` in a prompt: that many tool calls, among prose. `@chat N` streams N chunks at a model's pace, `@log N` prints
N KiB from one command, `@ask` asks first, and `@edit` changes a file. It counts the bytes of both directions in $TALKER_WIRE.
"""

import json
import os
import random
import re
import sys
import time
import uuid
from pathlib import Path
from pydoc_data.topics import topics

CODE = "".join(file.read_text(errors="replace") for file in sorted(Path(os.__file__).parent.glob("*.py")))
PROSE = " ".join(" ".join(topics.values()).split())


def excerpt(chance, text, size):
    start = chance.randrange(len(text) - size)
    return text[start : start + size]


class Talker:
    def __init__(self):
        self.wire, self.places = 0, {}

    def send(self, **frame):
        self.wire += sys.stdout.buffer.write(json.dumps({"jsonrpc": "2.0", **frame}, separators=(",", ":")).encode() + b"\n")

    def receive(self):
        sys.stdout.buffer.flush()
        line = sys.stdin.buffer.readline()
        self.wire += len(line)
        return line and json.loads(line)

    def update(self, name, **fields):
        self.send(method="session/update", params={"sessionId": self.session, "update": {"sessionUpdate": name, **fields}})

    def say(self, size):
        self.update("agent_message_chunk", content={"type": "text", "text": excerpt(self.chance, PROSE, size)})

    def call(self, size):
        chance, name = self.chance, f"call_{self.chance.getrandbits(64):x}"
        kind, path = chance.choice(["read", "read", "search", "execute", "edit"]), f"src/unit{chance.randrange(500)}.py"
        text = excerpt(chance, CODE, size)
        content = {"type": "content", "content": {"type": "text", "text": text}}
        if kind == "edit" and size < 4096:
            content = {"type": "diff", "path": f"/{path}", "oldText": text, "newText": text + excerpt(chance, CODE, 60)}
        self.update("tool_call", toolCallId=name, title=f"{kind} {path}", kind=kind, status="pending", rawInput={"path": path})
        self.update("tool_call_update", toolCallId=name, status="in_progress")
        self.update("tool_call_update", toolCallId=name, status="completed", content=[content])
        self.say(chance.randrange(20, 120))

    def turn(self, params):
        text = " ".join(block.get("text", "") for block in params["prompt"])[-200:]
        self.session, self.chance = params["sessionId"], random.Random(text)
        wanted = {verb: int(count or 1) for verb, count in re.findall(r"@(\w+) ?(\d*)", text)[-1:]}
        if "ask" in wanted:
            options = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_once", "reject_once")]
            call = {"toolCallId": "make", "kind": "execute", "rawInput": {"command": "make"}}
            self.send(id="ask", method="session/request_permission", params={"sessionId": self.session, "toolCall": call, "options": options})
            self.receive()
        if "edit" in wanted:
            (self.places.get(self.session, Path()) / "edited.py").write_text(excerpt(self.chance, CODE, 2000))
        for _ in range(wanted.get("calls", 0)):
            self.call(int(10 * 400 ** self.chance.random()))
        if "log" in wanted:
            self.call(wanted["log"] << 10)
        for _ in range(wanted.get("chat", 0)):
            self.say(self.chance.randrange(5, 40))
            sys.stdout.buffer.flush()
            time.sleep(0.002)
        self.say(200)
        return {"stopReason": "end_turn"}

    def answer(self, method, params):
        if method == "initialize":
            return {"protocolVersion": 1, "agentCapabilities": {"sessionCapabilities": {"resume": {}, "close": {}}}}
        if method == "session/prompt":
            return self.turn(params)
        session = params.get("sessionId") or str(uuid.uuid4())
        self.places[session] = Path(params.get("cwd", ""))
        return {"sessionId": session}

    def serve(self):
        while frame := self.receive():
            if "id" in frame and "method" in frame:
                self.send(id=frame["id"], result=self.answer(frame["method"], frame["params"]))
                with open(os.environ["TALKER_WIRE"], "a") as counts:
                    print(self.wire, file=counts)
                self.wire = 0


if __name__ == "__main__":
    Talker().serve()
