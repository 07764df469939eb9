"""The command `agentflow audit bundle`."""

import os
import sys
from argparse import Namespace
from pathlib import Path

from rich.console import Console

from agentflow.accounts.people import OWNER
from agentflow.cli.arguments import values
from agentflow.evidence.forms import ScopeForm
from agentflow.evidence.packing import Bundle, NotExported
from agentflow.site.errors import SetupError
from audit import journals

_OPTIONS = {"since": "--since: ", "until": "--until: "}


def bundle(options: Namespace) -> int:
    form = ScopeForm({name: getattr(options, name) for name in ScopeForm.base_fields})
    if not form.is_valid():
        raise SetupError("\n".join(f"{_OPTIONS.get(name, '')}{errors[0]}" for name, errors in form.errors.items()))
    path = values.path(options.output or ".")
    try:
        path = path / form.scope.file_name if path.is_dir() else path
        made = _write(path, form)
    except FileExistsError:
        raise SetupError(f"{path} exists already. Move it away, or name another file with --output.") from None
    except OSError as error:
        raise SetupError(f"{path} cannot be written: {error.strerror}.") from None
    except NotExported as error:
        raise SetupError(str(error)) from None
    print(path)
    if faults := made.contents.faults:
        print("The history is damaged. The bundle says so, and will not verify.", *faults, sep="\n", file=sys.stderr)
        return 1
    print(f"It holds {made.contents.events:,} events, decrypted. Keep it as safe as the data in it.", file=sys.stderr)
    if count := made.contents.withheld["sensitive"]:
        print(f"{count:,} lack their data, which has sensitive values. --reveal includes it.", file=sys.stderr)
    return 0


def _write(path: Path, form: ScopeForm) -> Bundle:
    # Opened first, so that no export is recorded which had nowhere to go.
    stream = os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")
    try:
        with stream, Console(stderr=True).status("Exporting") as status:
            made = Bundle(form.scope, OWNER, journals.INSTALLATION, reveal=form.cleaned_data["reveal"])
            for count, piece in enumerate(made.pieces()):
                stream.write(piece)
                if count % 500 == 0:
                    status.update(f"Exporting: {made.contents.events:,} events")
    except BaseException:
        path.unlink()
        raise
    return made
