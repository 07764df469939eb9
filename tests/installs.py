"""`python -m tests.installs OLDEST_PYTHON NEWEST_PYTHON`: the main job, from the wheel and from a git URL of HEAD.

The oldest Python gets the lowest version of each dependency that pyproject.toml allows, and the newest the highest.
It needs uv, and a package index.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
UV = shutil.which("uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}") or "uv"
SAY_VERSIONS = "import django, platform; print(f'Python {platform.python_version()}, Django {django.__version__}')"


def do(*command, **options):
    subprocess.run(command, cwd=ROOT, check=True, **options)


def main(oldest, newest, folder):
    do(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder)
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    # Named again, since only what is asked for directly is taken at its lowest.
    lowest = ["--resolution", "lowest-direct", *(re.sub(r"\[.*]", "", each) for each in needed if ">=" in each)]
    for source in (next(folder.glob("*.whl")).as_uri(), f"git+{ROOT.as_uri()}"):
        for python, options in ((oldest, lowest), (newest, [])):
            do(UV, "venv", "--quiet", "--clear", "--python", python, venv := folder / "venv")
            do(UV, "pip", "install", "-q", "--compile-bytecode", "-p", venv, f"agentflow[testing] @ {source}", *options)
            print(source, flush=True)
            do(venv / "bin/python", "-c", SAY_VERSIONS)
            installed = {"AGENTFLOW_TEST_PROGRAM": str(venv / "bin/agentflow")}
            do(sys.executable, "-m", "pytest", "-q", "tests/system/test_wheel.py", env=os.environ | installed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(*sys.argv[1:], Path(temporary))
