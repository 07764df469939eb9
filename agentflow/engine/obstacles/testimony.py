"""What workers tell the witness of writing calls: ids, names from the code and keyed fingerprints, and no payload."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal
from uuid import UUID

from agentflow.engine.models import Effect, Run
from audit.encryption import keys
from audit.seals import lines, witness

logger = logging.getLogger(__name__)

Word = Literal["done", "nothing"]
MARK_BYTES = 12


@dataclass(frozen=True)
class Start:
    """An attempt that was about to be made."""

    mark: str
    """The beginning of the hash of its run's event `seq`. A database that has this event knows of the attempt."""
    seq: int
    word: str
    facts: dict[str, Any]
    """As `ForgottenCall` takes them."""


def call_of(effect: Effect) -> str:
    return fingerprint_of_call(effect.action, effect.encoded_arguments)


def fingerprint_of_call(action: str, arguments: bytes) -> str:
    return _fingerprint(b"call", action.encode(), arguments)


def fingerprint_of_place(action: str, stands_for: str) -> str:
    return _fingerprint(b"place", action.encode(), stands_for.encode())


def place_of(run: Run, action: str) -> str:
    """The same for a run that is started anew under the same key, or spawned anew by the same parent."""
    if run.key:
        stands_for = f"key {run.workflow} {run.key}"
    else:
        stands_for = f"child {run.parent_id} {run.ordinal}" if run.parent_id else f"run {run.id}"
    return fingerprint_of_place(action, stands_for)


def note_start(run: Run, effect: Effect, now: datetime) -> str:
    """After the attempt's commit, and before the call. Gives its mark. Raises `OSError` unless it is on the disk."""
    line = {
        "run": str(run.id),
        "seq": run.seq,
        "effect": str(effect.id),
        "ordinal": effect.ordinal,
        "workflow": run.workflow,
        "action": effect.action,
        "version": effect.action_version,
        "call": call_of(effect),
        "place": place_of(run, effect.action),
        "once": effect.once and bytes(effect.once).hex(),
    }
    return note(bytes(run.head), now, line)


def note(event_hash: bytes, now: datetime, facts: dict[str, Any]) -> str:
    mark = event_hash[:MARK_BYTES].hex()
    lines.append(_file(now), {"started": mark, "of": installation(), "at": now.isoformat(), **facts})
    return mark


def note_end(mark: str, word: Word, now: datetime) -> None:
    """Only a help to whoever settles the call after a restore, so it may be lost."""
    with suppress(OSError):
        lines.append(_file(now), {"ended": mark, "word": word}, sync=False)


def starts() -> Iterator[Start]:
    """This installation's, newest first. Raises `OSError`."""
    ours, words = installation(), {}
    try:
        # Not `glob`, to which a folder that cannot be read looks empty.
        files = sorted((each for each in _folder().iterdir() if each.suffix == ".jsonl"), reverse=True)
    except FileNotFoundError:
        return
    for file in files:
        for line in lines.read_backwards(file):
            if "ended" in line:
                words[str(line["ended"])] = str(line.get("word"))
            elif line.get("of") == ours:
                try:
                    start = Start(line["started"], int(line["seq"]), words.pop(line["started"], ""), _facts(line))
                except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
                    logger.warning("A note in the witness's %s is damaged, and is ignored.", file.name)
                else:
                    yield start


def installation() -> str:
    """Tells this installation's notes from those of another that has used the folder."""
    return _fingerprint(b"installation")[:8]


def _facts(line: dict[str, Any]) -> dict[str, Any]:
    return {
        **{name: str(line[name]) for name in ("workflow", "action", "call", "place")},
        "run_id": UUID(line["run"]),
        "effect_id": UUID(line["effect"]),
        "ordinal": int(line["ordinal"]),
        "action_version": int(line["version"]),
        "once": line["once"] and bytes.fromhex(line["once"]),
        "started_at": datetime.fromisoformat(line["at"]),
    }


def _fingerprint(*parts: bytes) -> str:
    return keys.fingerprint(b"witness\0" + b"\0".join(parts))[:MARK_BYTES].hex()


def _folder() -> Path:
    return witness.folder() / "calls"


def _file(now: datetime) -> Path:
    return witness.folder() / f"calls/{now.astimezone(UTC).date()}.jsonl"
