"""The witness's copy of the seals: keeping it up with the database, and reading it back."""

import base64
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from audit import journals
from audit.models import Seal
from audit.seals import checkpoints, leaves, lines, merkle, tree, witness
from audit.seals.checkpoints import BadCheckpoint, Checkpoint
from audit.seals.tree import BrokenSeal, Tree

GIVEN_UP = "restore.settled"
"""The kind of the event in which an admin gives up the `checkpoints` that a restore has left behind."""

_LEAVES_A_FILE = 1_000_000


def latest_note() -> str | None:
    with suppress(FileNotFoundError):
        return (witness.folder() / "checkpoint").read_text("utf-8", "replace")
    return None


def latest() -> Checkpoint | None:
    note = latest_note()
    try:
        return None if note is None else checkpoints.read(note, tree.key())
    except BadCheckpoint as error:
        raise BrokenSeal(f"The witness in {witness.folder()} does not belong with this database. {error}") from None


def require_agreement(sealed: Tree) -> None:
    """`sealed` must be the latest, and stay so meanwhile."""
    if (held := latest()) and not sealed.extends(held):
        raise disagreement(held, sealed.size)


def disagreement(held: Checkpoint, size: int) -> BrokenSeal:
    if held.size > size:
        return BrokenSeal(
            f"A checkpoint that was kept outside has {held.size:,} events sealed, and the database has {size:,}: "
            "it was restored from a backup, or its seals were removed."
        )
    return BrokenSeal(f"The database's first {held.size:,} sealed events are not those of a checkpoint kept outside.")


def catch_up() -> None:
    """Copy the seals that the witness lacks. It takes none that does not continue what it holds."""
    held = latest()
    last = Seal.objects.order_by("-start").values_list("checkpoint", flat=True).first()
    if (held is None and last is None) or (held and last and last.startswith(held.text)):
        return
    with suppress(BlockingIOError), _locked(fcntl.LOCK_NB):
        _copy()


def left_behind() -> Checkpoint | None:
    """The witness's checkpoint, if the database does not continue it."""
    # In this order, the tree is at least as new as the witness.
    held = latest()
    return held if held and not Tree.latest().extends(held) else None


def set_aside() -> bool:
    """Move the seals that an admin has given up into `lost`, so that sealing goes on. Says whether there were any.

    The admin's word is in an event's payload, which someone with only the database cannot write.
    """
    with _locked():
        if (held := left_behind()) is None:
            return False
        if not any(held.text in data["checkpoints"] for data in journals.read(journals.INSTALLATION, GIVEN_UP)):
            return False
        kept = witness.folder() / "lost" / f"{held.size}-{held.root.hex()[:12]}"
        kept.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The checkpoint last, so that a crash between the two is taken up again.
        for name in ("seals", "checkpoint"):
            with suppress(FileNotFoundError):
                (witness.folder() / name).rename(kept / name)
    return True


def lost() -> list[Path]:
    """A folder of seals for each restore that forgot some."""
    return sorted((witness.folder() / "lost").glob("*"))


@contextmanager
def _locked(flags: int = 0) -> Iterator[None]:
    witness.folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    with (witness.folder() / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | flags)
        yield


def _copy() -> None:
    held = latest()
    if held is None:
        _replace("key", f"{tree.key()}\n")
    elif not (sealed := Tree.latest()).extends(held):
        raise disagreement(held, sealed.size)
    size, root = (held.size, held.root) if held else (0, merkle.EMPTY)
    for seal in tree.seals_from(size):
        after = tree.frontier_after(seal)
        if (seal.start, merkle.Frontier(seal.start, bytes(seal.frontier)).root) != (size, root):
            raise BrokenSeal(f"The seal that holds leaf {size:,} is missing, or was changed.")
        line = {"start": size, "leaves": base64.b64encode(seal.leaves).decode(), "checkpoint": seal.checkpoint}
        lines.append(witness.folder() / "seals" / f"{size // _LEAVES_A_FILE:06}.jsonl", line)
        _replace("checkpoint", seal.checkpoint)
        size, root = after.size, after.root


def _replace(name: str, text: str) -> None:
    draft = witness.folder() / f".{name}"
    with draft.open("w", encoding="utf-8") as stream:
        stream.write(text)
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(witness.folder() / name)


def copies() -> Iterator[tuple[bytes, str]]:
    """Each seal's leaves and checkpoint, in order, as far as they continue one another. Nothing here is proved."""
    size = 0
    for file in sorted((witness.folder() / "seals").glob("*.jsonl")):
        for line in lines.read(file):
            # A crash between the line and the checkpoint has the line written again.
            if line.get("start") == size:
                try:
                    packed, note = base64.b64decode(line["leaves"]), str(line["checkpoint"])
                    size += len(leaves.split(packed))
                except (KeyError, TypeError, ValueError):
                    return
                yield packed, note
