"""The command: green as the engine is, red with a safeguard taken out, and red if the faults do not bite."""

import os
import re
import subprocess
import sys

import pytest

from tests.cluster.__main__ import CANNOT_RUN_HERE


@pytest.fixture
def trial(pytestconfig, tmp_path):
    def trial(*options):
        """Its exit code, and its counts by name."""
        command = [sys.executable, "-m", "tests.cluster", *options]
        environment = {**os.environ, "TMPDIR": str(tmp_path)}
        with subprocess.Popen(
            command, cwd=pytestconfig.rootpath, env=environment, stdout=subprocess.PIPE, text=True
        ) as process:
            try:
                output, _ = process.communicate(timeout=360)
            finally:
                # Killed, it would leave its namespaces behind.
                process.terminate()
        print(output)
        if process.returncode == CANNOT_RUN_HERE:
            pytest.skip(output.strip())
        name = re.search(r"agentflow-trial-\w+", output)[0]
        assert name not in subprocess.run(["ip", "netns", "list"], capture_output=True, text=True, check=True).stdout
        counts = {name: int(count.replace(",", "")) for count, name in re.findall(r"(?m)^ +([\d,]+)  (.+)$", output)}
        return process.returncode, counts

    return trial


@pytest.mark.thorough
def test_six_hosts_survive_partitions_and_a_rolling_restart(trial):
    code, counts = trial()
    assert (code, counts["network namespaces of the six processes"]) == (0, 6)
    assert (counts["partition"], counts["restart"], counts["effects twice"], counts["runs stuck"]) == (2, 6, 0, 0)


@pytest.mark.thorough
def test_a_worker_that_records_its_calls_too_late_pays_twice(trial):
    code, counts = trial("--partitions", "10", "--without", "intent")
    assert code == 1 and counts["effects twice"] > 0


@pytest.mark.thorough
def test_a_partition_that_cuts_nothing_does_not_pass(trial):
    code, counts = trial("--partitions", "6", "--without", "cuts")
    assert (code, counts["effects twice"]) == (1, 0)
    assert counts["silence from both servers to all three hosts, in partition 1"] == 0


def test_a_machine_without_iproute2_skips_it_with_the_reason(trial, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(pytest.skip.Exception, match="iproute2"):
        trial()
