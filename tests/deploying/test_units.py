"""The systemd units, as far as systemd can judge them without running them."""

import os
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.installation import AGENTFLOW

UNITS = Path(__file__).resolve().parents[2] / "deploy/systemd"
needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd-analyze is not installed.")


@pytest.fixture
def units(tmp_path):
    """With the program where it is on this machine."""
    folder = Path(shutil.copytree(UNITS, tmp_path / "units"))
    for file in folder.glob("*.service"):
        file.write_text(file.read_text().replace("/opt/agentflow/bin/agentflow", AGENTFLOW))
    return [str(file).replace("@.", "@1.") for file in folder.iterdir() if file.suffix not in (".d", ".example")]


def analyze(*words):
    done = subprocess.run(["systemd-analyze", *words], capture_output=True, text=True, timeout=60)
    return done.returncode, done.stdout + done.stderr


@needs_systemd
def test_systemd_finds_nothing_wrong(units):
    status, said = analyze("verify", *units)
    assert (len(units), status, [line for line in said.splitlines() if "agentflow" in line]) == (9, 0, [])


@needs_systemd
def test_every_service_is_confined(units):
    services = [unit for unit in units if unit.endswith(".service")]
    status, said = analyze("security", "--offline=true", "--threshold=20", *services)
    assert (status, said.count("Overall exposure level")) == (0, 6), said


def test_only_old_backups_are_removed(tmp_path):
    ages = {"agentflow-1Z.backup": 13.9, "agentflow-2Z.backup": 14.1, ".agentflow-x.partial": 15, "kept.backup": 99}
    for name, days in ages.items():
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time.time() - days * 86400,) * 2)
    command = (UNITS / "agentflow-backup.service").read_text().partition("ExecStartPost=")[2]
    subprocess.run(shlex.split(command.replace("/var/backups/agentflow", str(tmp_path))), check=True)
    assert {file.name for file in tmp_path.iterdir()} == {"agentflow-1Z.backup", "kept.backup"}
