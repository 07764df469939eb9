"""The policy as a TOML file."""

import re
import tomllib
from decimal import Decimal

from approvals.rules import document
from approvals.rules.document import PARTS, SETTINGS, Document, Faulty
from audit.text import from_saved

MAX_BYTES = 1_000_000


def decode(content: bytes) -> str:
    if len(content) > MAX_BYTES:
        raise Faulty("", "A file of rules can have up to 1 MB.")
    if (text := from_saved(content)) is None:
        raise Faulty("", "This file is not UTF-8 text. Save it again as UTF-8.")
    return text


def read(text: str) -> tuple[Document, int | None]:
    """Also gives the version that the file says it starts from."""
    try:
        given = tomllib.loads(re.sub("\r\n?", "\n", text), parse_float=_as_typed)
    except (ValueError, RecursionError) as error:
        hint = ' Use straight quotes, such as "this".' if re.search("= *[“”‘’]", text) else ""
        raise Faulty("", f"This is not TOML: {error}.{hint}") from None
    based_on = given.pop("based_on", None)
    if based_on is not None and not (type(based_on) is int and 0 <= based_on < 2**31):
        raise Faulty("", "based_on must be the number of a version.")
    if not given:
        raise Faulty("", "This file is empty. To remove every rule, import one that says: rules = []")
    return document.read(given), based_on


def _as_typed(number: str) -> str:
    """As text, so that 1.000 is queried as it is in a form."""
    return number.replace("_", "")


def write(policy: Document, number: int) -> str:
    import tomlkit

    written = tomlkit.document()
    written.add(tomlkit.comment("Importing is refused if the rules have changed since. Without based_on, it is not."))
    written.update({"based_on": number, **{name: getattr(policy, name) for name in SETTINGS}})
    for part in PARTS:
        if entries := policy.plain().get(part):
            written[part] = [
                {name: f"{value:f}" if isinstance(value, Decimal) else value for name, value in entry.items()}
                for entry in entries
            ]
    return tomlkit.dumps(written)
