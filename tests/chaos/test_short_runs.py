"""The command at a small size: green as the engine is, and red by the ledger with a safeguard taken out."""

import os
import re
import subprocess
import sys

import pytest


@pytest.fixture
def chaos(pytestconfig, tmp_path):
    def chaos(*options):
        """Its exit code, and its counts by name."""
        command = [sys.executable, "-m", "tests.chaos", "--workers", "2", *options]
        environment = {**os.environ, "TMPDIR": str(tmp_path)}
        with subprocess.Popen(
            command, cwd=pytestconfig.rootpath, env=environment, stdout=subprocess.PIPE, text=True
        ) as process:
            try:
                output, _ = process.communicate(timeout=300)
            finally:
                # Killed, it would leave its servers running.
                process.terminate()
        print(output)
        counts = {name: int(count.replace(",", "")) for count, name in re.findall(r"(?m)^ +([\d,]+)  (.+)$", output)}
        return process.returncode, counts

    return chaos


@pytest.mark.thorough
def test_frozen_and_killed_workers_do_no_harm(chaos):
    code, counts = chaos("--runs", "20", "--faults", "3")
    assert (code, counts["in all"]) == (0, 3)


@pytest.mark.thorough
def test_every_kind_of_fault_does_no_harm(chaos):
    code, counts = chaos("--runs", "60", "--faults", "11")
    assert (code, counts["in all"]) == (0, 11)


@pytest.mark.thorough
@pytest.mark.parametrize("safeguard", ["fencing", "intent"])
def test_without_a_safeguard_the_bank_pays_twice(chaos, safeguard):
    code, counts = chaos("--runs", "20", "--faults", "3", "--without", safeguard)
    assert code == 1
    assert counts["effects twice"] > 0


@pytest.mark.thorough
def test_agents_make_no_committed_call_again_and_repeat_one_at_most_for_each_lost_worker(chaos):
    code, counts = chaos("--runs", "60", "--faults", "12", "--agents", "40")
    assert (code, counts["in all"]) == (0, 12)
    assert 0 < counts["model calls repeated"] <= counts["leases lost by agent runs"]


@pytest.mark.thorough
def test_an_agent_that_starts_afresh_is_found_out(chaos):
    code, counts = chaos("--runs", "25", "--faults", "4", "--agents", "15", "--without", "checkpoints")
    assert code == 1
    assert counts["more repeats than lost leases"] > 0
