"""Programs that only these tests need. Those from conda-forge are fetched once, beside the embedded servers."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

from agentflow.cli.servers import cache


def from_conda_forge(*specs):
    """The folder of programs of an environment with just these, such as `postgresql=15` and `pgvector`."""
    import pytest

    prefix = cache.cache_folder() / "tried" / "+".join(specs).replace("=", "-")
    if not (prefix / ".complete").exists():
        fetched = subprocess.run([sys.executable, __file__, prefix, *specs], capture_output=True, text=True)
        if fetched.returncode:
            pytest.skip(f"{' with '.join(specs)} could not be fetched: {fetched.stderr.strip()[-300:]}")
    return prefix / "bin"


def installed(name):
    """A program of this machine's, or None. Debian keeps servers off an ordinary user's PATH."""
    return shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))


async def _install(prefix, specs):
    from rattler import Gateway, VirtualPackage, install, solve

    channel, scratch = os.environ.get("AGENTFLOW_CONDA_CHANNEL") or "conda-forge", prefix.with_name("downloads")
    gateway = Gateway(scratch / "index")
    records = await solve([channel], specs, gateway=gateway, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, scratch / "packages", show_progress=False)


if __name__ == "__main__":
    target = Path(sys.argv[1])
    os.umask(0o022)
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.with_name("lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (target / ".complete").exists():
            shutil.rmtree(target, ignore_errors=True)
            asyncio.run(asyncio.wait_for(_install(target, sys.argv[2:]), 300))
            (target / ".complete").touch()
    # rattler's threads do not survive an orderly end of the interpreter.
    os._exit(0)
