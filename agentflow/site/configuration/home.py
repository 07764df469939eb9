"""The home: the private folder that holds one installation's secrets, data and logs.

It is also how other commands find a running `agentflow up`. Every command imports this module, so it stays light.
"""

import base64
import fcntl
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self, TextIO

from agentflow.site.configuration import variables
from agentflow.site.errors import SetupError

_LOCK = "up.lock"
_PUBLISHED = "environment.json"


class Home:
    """A home's folder, which is made when something is first written to it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        try:
            self.path = Path(path).expanduser().absolute()
        except RuntimeError:
            raise SetupError(f"The home {path} is that of no known user: set AGENTFLOW_HOME to a full path.") from None

    def __repr__(self) -> str:
        return f"Home({str(self.path)!r})"

    @classmethod
    def default(cls) -> Self:
        return cls._named("default")

    @classmethod
    def demo(cls) -> Self:
        return cls._named("demo")

    @classmethod
    def _named(cls, name: str) -> Self:
        data = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share")
        return cls(variables.read("AGENTFLOW_HOME") or data / "agentflow" / name)

    def create(self) -> None:
        """Make the folder if it is missing, and close it to other users."""
        with self._explaining_failure():
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = self.path.stat()
            shared_by_design = status.st_mode & 0o1000  # The sticky bit, as on /tmp.
            if status.st_mode & 0o077 and status.st_uid == os.geteuid() and not shared_by_design:
                self.path.chmod(0o700)

    def secret(self, name: str) -> str:
        """The secret in the file `name`, made on first use: 32 random bytes as URL-safe base64, with its padding."""
        file = self.path / name
        with self._explaining_failure():
            if not file.exists():
                with self._draft(base64.urlsafe_b64encode(os.urandom(32)).decode() + "\n") as (draft, stream):
                    os.fsync(stream.fileno())
                    # A link, unlike a rename, never replaces: whoever loses a race reads the winner's secret.
                    with suppress(FileExistsError):
                        os.link(draft, file)
                sync_folder(self.path)
            secret = file.read_text().strip()
        if not secret:
            raise SetupError(f"The secret in {file} is empty: restore that file from a backup.")
        return secret

    def write(self, name: str, text: str) -> None:
        """Replace the private file `name` in one step, so that a reader never sees half of it."""
        with self._explaining_failure(), self._draft(text) as (draft, _):
            draft.replace(self.path / name)

    @contextmanager
    def lock(self, address: str = "") -> Iterator[None]:
        """Be the only one to run processes in this home. Whoever comes second is told `address`."""
        self.create()
        with self._explaining_failure():
            descriptor = os.open(self.path / _LOCK, os.O_RDWR | os.O_CREAT, 0o600)
        with os.fdopen(descriptor, "r+") as stream:
            try:
                fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                where = f" at {theirs}" if (theirs := stream.read()) else ""
                raise SetupError(
                    f"agentflow is already running{where} with the home {self.path}: "
                    "stop it first, or set AGENTFLOW_HOME to another folder."
                ) from None
            stream.truncate()
            stream.write(address)
            stream.flush()
            yield

    @contextmanager
    def publish(self, variables: Mapping[str, str]) -> Iterator[None]:
        """Have `running` answer with `variables` until the block ends or this process dies."""
        file = self.path / _PUBLISHED
        with self._draft(json.dumps(dict(variables), indent=2)) as (draft, stream):
            # Readers probe this lock rather than the home's, and it is held before they can see the file,
            # so a probe is never in the way of a starting `up`.
            fcntl.flock(stream, fcntl.LOCK_EX)
            draft.replace(file)
            try:
                yield
            finally:
                file.unlink(missing_ok=True)

    def running(self) -> dict[str, str] | None:
        """The environment variables of the `up` that runs in this home, or None if none does."""
        with self._explaining_failure(), suppress(FileNotFoundError), (self.path / _PUBLISHED).open() as stream:
            try:
                fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return dict(json.load(stream))
        return None

    @contextmanager
    def _draft(self, text: str) -> Iterator[tuple[Path, TextIO]]:
        self.create()
        draft = self.path / f".draft-{os.urandom(8).hex()}"
        try:
            with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as stream:
                stream.write(text)
                stream.flush()
                yield draft, stream
        finally:
            draft.unlink(missing_ok=True)

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SetupError(
                f"The home {self.path} cannot be used ({error.strerror}): "
                "set AGENTFLOW_HOME to a folder that you can write to."
            ) from error


def sync_folder(folder: Path) -> None:
    """Make the names in `folder` survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
