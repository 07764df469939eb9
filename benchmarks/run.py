"""agentflow against DBOS and LangGraph. It runs on any Python, and installs what it needs. `--help` has the options."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON, PEERS = ROOT / ".venv/bin/python", ROOT / ".venv-peers"
WANTED = ROOT / "benchmarks/race/peers.txt"


def do(*command):
    """Standard output is for the figures alone."""
    if subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=False).returncode:
        sys.exit(f"This failed: {' '.join(map(str, command))}")


def install_peers():
    stamp, wanted = PEERS / ".installed", f"{ROOT}\n{WANTED.read_text()}"
    if not stamp.exists() or stamp.read_text() != wanted:
        do(PYTHON, "-m", "venv", "--clear", PEERS)
        do(PEERS / "bin/python", "-m", "pip", "install", "--disable-pip-version-check", "--quiet", "-r", WANTED)
        stamp.write_text(wanted)


if __name__ == "__main__":
    do("make", "--silent", "install")
    install_peers()
    os.chdir(ROOT)
    os.execv(PYTHON, [str(PYTHON), "-m", "benchmarks.race", *sys.argv[1:]])
