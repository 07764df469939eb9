"""The command `agentflow init`, and the small project that it writes."""

import shlex
from argparse import Namespace
from importlib.resources import files

from agentflow.cli.arguments import values
from agentflow.site.errors import SetupError

_FILES = ("refunds.py", "test_refunds.py", "README.md")


def init(options: Namespace) -> None:
    folder = values.path(options.folder).absolute()
    try:
        if taken := [name for name in _FILES if (folder / name).is_symlink() or (folder / name).exists()]:
            raise SetupError(f"{folder} has {', '.join(taken)} already, so nothing was written. Name another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        for name in _FILES:
            (folder / name).write_bytes(files(__package__).joinpath(f"{name}.template").read_bytes())
    except OSError as error:
        raise SetupError(f"{folder} cannot be written to: {error.strerror}.") from error
    print(f"Wrote {', '.join(_FILES)}. Next:\n\n  cd {shlex.quote(str(folder))}")
    print("  agentflow up --reload --workflows refunds.py")
