#!/usr/bin/env python3
"""Probe every installed agent, and write the answers that Segue ships.

Build again afterwards, and run this with --page to write docs/agents.md from them.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# These agents list the models that their user has set up, so the lab's say nothing about anyone else's.
OWN_CATALOGS = {"opencode", "qwen", "kimi", "cline", "codebuddy", "pi"}


def shipped(name, answers):
    answers = json.loads(re.sub(r'(?<=")/[^\s"]*/', "", json.dumps(answers)))  # programs lose their directories
    answers["source"] = ""
    session = answers["session"] or {}
    for option in session.get("configOptions") or []:
        if option.get("category") == "model":
            session.pop("models", None)
            if name in OWN_CATALOGS:
                option |= {"options": [], "currentValue": ""}
    return answers


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--segue", type=Path, default=ROOT / "target/debug/segue")
    parser.add_argument("--page", action="store_true", help="only write docs/agents.md")
    options = parser.parse_args()
    if options.page:
        with tempfile.TemporaryDirectory() as home:
            env = {"SEGUE_HOME": home, "PATH": ""}
            page = subprocess.run([options.segue, "agents", "--markdown"], env=env, cwd=home, stdout=subprocess.PIPE, check=True).stdout
            subprocess.run([options.segue, "daemon", "stop"], env=env, check=True)
        (ROOT / "docs/agents.md").write_bytes(page)
        return
    command = [sys.executable, ROOT / "lab/enter", "-p", os.path.dirname(options.segue), "segue", "agents", "probe", "--json"]
    checkups = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    lines = [f'"{each["agent"]}": {json.dumps(shipped(each["agent"], each["answers"]), separators=(",", ":"))}' for each in checkups]
    (ROOT / "crates/agents/probed.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


main()
