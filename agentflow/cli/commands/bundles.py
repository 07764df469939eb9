"""The command `agentflow audit verify-bundle`, which needs no server, no database and no settings."""

import os
from argparse import Namespace

from rich.console import Console

from agentflow.cli.arguments import values
from agentflow.cli.terminal import counted
from agentflow.site.errors import SetupError
from audit.bundles import checking, layout
from audit.bundles.layout import BadBundle
from audit.seals.checkpoints import BadCheckpoint, Key
from audit.text import for_column, from_saved, revealed

_LONGEST_KEY_FILE = 4096
_LITTER_NAMED = 5
_SCOPES = {"obligation": "request"}
_WITHHELD = {"left out": "left out as being about something else", "sensitive": "of runs that have sensitive values"}


def verify_bundle(options: Namespace) -> int:
    pinned = None if options.key is None else _key(options.key)
    try:
        with Console(stderr=True).status("Verifying") as status:

            def show(done: int, total: int) -> None:
                if done % 1000 == 0:
                    status.update(f"Verified {done:,} of {total:,} events")

            found = checking.check(values.path(options.file), pinned, show)
    except OSError as error:
        raise SetupError(f"{options.file} cannot be read: {error.strerror or 'it is not a plain file'}.") from None
    except BadBundle as fault:
        _say(f"The bundle does not verify. {fault}")
        return 1
    _tell(found, is_pinned=pinned is not None)
    return 0


def _key(given: str) -> Key:
    """The key itself, or a file that holds it, such as the witness's."""
    path, written = values.path(given), given
    # Not `Path.is_file`, which raises on a name that is too long.
    if is_file := os.path.isfile(path):  # noqa: PTH113
        try:
            with path.open("rb") as stream:
                written = from_saved(stream.read(_LONGEST_KEY_FILE)) or ""
        except OSError as error:
            raise SetupError(f"{given} cannot be read: {error.strerror}.") from None
    try:
        # Mail and printed pages break it across lines.
        return Key.parse("".join(written.split()))
    except BadCheckpoint as error:
        why = error if is_file or "+" in given else "There is no such file."
        raise SetupError(f"--key takes the log's key, or a file that holds it. {why}") from None


def _tell(found: checking.Findings, *, is_pinned: bool) -> None:
    manifest = found.manifest
    if is_pinned:
        _say("The bundle is whole, and is signed by the key that you gave.")
    else:
        _say("The bundle agrees with itself, but NO KEY WAS PINNED, so anyone could have made it.")
        _say("Get the log's key from its owner, not from the bundle, and check again with --key.")
    contents = [f"{counted(found.events, 'event')} in {counted(found.trails, 'trail')}"]
    contents += [counted(len(found.files), "file"), counted(found.messages, "message"), "and the report"]
    rows = [
        ("Of", " ".join(f"{_SCOPES.get(name, name)} {text}" for name, text in manifest.scope.items())),
        ("Exported", f"{manifest.exported_at:%Y-%m-%d %H:%M:%S %Z} by {manifest.exported_by}"),
        ("Holds", ", ".join(contents)),
        *(
            ("Lacks", f"{counted(count, 'payload')}, {_WITHHELD.get(why, why)}")
            for why, count in found.withheld.items()
        ),
        ("Checkpoint", f"{counted(found.checkpoint.size, 'event')}, root {found.checkpoint.text.split()[2]}"),
        ("Key", str(found.key)),
    ]
    if litter := found.litter:
        names = ", ".join(litter[:_LITTER_NAMED]) + "…" * (len(litter) > _LITTER_NAMED)
        rows.append(("Ignored", f"{counted(len(litter), 'file')} that a desktop adds, and nobody signed: {names}"))
    for name, text in rows:
        print(f"  {name:<11}", end="")
        _say(text)
    print(f"To read who decided what, unpack it and open {layout.REPORT} in a browser.")


def _say(text: str) -> None:
    """A bundle's own words must not move the cursor, or pass for another line."""
    print(revealed(for_column(text, 1000)))
