"""A virtual environment for a script that needs packages."""

import os
import subprocess
import sys
from pathlib import Path

CACHE = Path(os.environ.get("SEGUE_BENCH_DIR", Path.home() / ".cache/segue-bench"))
VOICES = ["piper-tts==1.8.0", "huggingface_hub"]


def enter_environment(name: str, packages: list[str]) -> None:
    """Runs the script again with its packages, which it installs the first time."""
    environment = CACHE / name
    if Path(sys.prefix) == environment:
        return
    python, installed = environment / "bin/python", environment / "installed"
    if not installed.exists() or installed.read_text().split() != packages:
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        installed.write_text(" ".join(packages))
    os.execv(python, [python, "-B", *sys.argv])
