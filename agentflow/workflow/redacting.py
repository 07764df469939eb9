"""Taking credentials out of whatever leaves an author's code, and sensitive values out of errors, logs and output.

Every credential that this process has held is looked for, since an action can keep a client that another then uses.
"""

import base64
import json
import logging
import re
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, TextIO
from urllib.parse import unquote, urlsplit

from audit.sensitive import masks, quoting

SHORTEST = 8
"""A shorter secret would be found in innocent text."""
_SHORTEST_LINE = 16
_HIDDEN = "[credential]"
# pydantic's errors quote the two ends of a long value, and that can be nearly all of a key.
_SHORTENED = re.compile(r"input_value=.{1,30}\.\.\..{1,30}?(?=, input_type=)")

_adding = threading.RLock()
_forms: set[str] = set()
_held: set[str] = set()
_patterns: tuple[re.Pattern[str], re.Pattern[bytes]] | None = None


def watch_for(secret: str) -> None:
    global _patterns
    with _adding:
        if secret in _held or len(secret) < SHORTEST:
            return
        guard_logs()
        _forms.update(_forms_of(secret))
        either = _either(_forms)
        _patterns = re.compile(either), re.compile(_as_bytes(either))
        _held.add(secret)


def without(secrets: Iterable[str], text: str) -> str:
    """For what only may be a secret, and so is not to be taken out of every result from now on."""
    forms = {form for secret in secrets for form in _forms_of(secret)}
    return re.sub(_either(forms), _HIDDEN, text) if forms else text


def from_text(text: str) -> str:
    return _SHORTENED.sub(_hide_ends, _patterns[0].sub(_HIDDEN, text)) if _patterns else text


def from_error(text: str) -> str:
    """Also without the sensitive values of the run in hand."""
    return _masked(text, masks.watched.get())


def from_log(text: str) -> str:
    """Also without those of any run in this process, since an author's own threads belong to none."""
    return _masked(text, *masks.in_use.copy().values())


def _masked(text: str, *watched: masks.Mask | None) -> str:
    text = from_text(text)
    for mask in filter(None, watched):
        text = _SHORTENED.sub(f"input_value={masks.HIDDEN}", mask.text(text))
    return text


def _hide_ends(found: re.Match[str]) -> str:
    with _adding:
        ends = [end for form in _forms for end in (form[:SHORTEST], form[-SHORTEST:])]
    return f"input_value={_HIDDEN}" if any(end in found[0] for end in ends) else found[0]


def is_in(content: bytes) -> bool:
    return bool(_patterns and _patterns[1].search(content))


def from_value(value: Any) -> Any:
    """`value` is as the codec decodes it."""
    if _patterns is None:
        return value
    match value:
        case str():
            return from_text(value)
        case bytes():
            return _patterns[1].sub(_HIDDEN.encode(), value)
        case Mapping():
            return {from_value(key): from_value(item) for key, item in value.items()}
        case list() | tuple() | set() | frozenset():
            return type(value)(map(from_value, value))
    # A key may have been read as a number or a UUID. An integer may be too long to write.
    with suppress(ValueError):
        if _patterns[0].search(str(value)):
            return _HIDDEN
    return value


def guard_output() -> None:
    """For a process that runs actions."""
    sys.stdout, sys.stderr = _Guarded(sys.stdout), _Guarded(sys.stderr)


class _Guarded:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(from_log(text))
        return len(text)

    def writelines(self, lines: list[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def guard_logs() -> None:
    """Where records are made, so that it holds for handlers that an author or a library adds."""
    make = logging.getLogRecordFactory()
    if getattr(make, "__module__", None) == __name__:
        return

    def make_clean(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make(*args, **kwargs)
        if not (_patterns or any(masks.in_use.copy().values())):
            return record
        try:
            message = record.getMessage()
        except (TypeError, ValueError, KeyError):
            # Logging would report the mistake, with the arguments.
            message = f"{record.msg} {record.args}"
        if (clean := from_log(message)) != message:
            record.msg, record.args = clean, None
        if record.exc_info:
            trace = logging.Formatter().formatException(record.exc_info)
            if (clean := from_log(trace)) != trace:
                record.exc_info, record.exc_text = None, clean
        return record

    logging.setLogRecordFactory(make_clean)


def _forms_of(secret: str) -> Iterator[str]:
    return (form for part in _parts(secret) for form in _encodings(part) if len(form) >= SHORTEST)


def _either(forms: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(forms, key=len, reverse=True)))


def _as_bytes(text: str) -> bytes:
    """A variable's bytes that are not UTF-8 come back as they were. A `?` for each would be read as a pattern's."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="surrogatepass")


def _parts(secret: str) -> Iterator[str]:
    """A library quotes the password of an address, or the key in a key file, without the rest."""
    yield secret
    yield from (line.strip() for line in secret.splitlines() if len(line.strip()) >= _SHORTEST_LINE)
    with suppress(ValueError):
        if password := urlsplit(secret).password:
            yield from (password, unquote(password))
    if re.fullmatch(r"[^:/\s]+:[^/\s]\S*|(Bearer|Basic|Token) \S+", secret):
        yield re.split("[: ]", secret, maxsplit=1)[1]
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(secret), dict):
            for name, item in fields.items():
                if isinstance(item, str) and re.search("key|secret|token|password", name, re.IGNORECASE):
                    yield from _parts(item)


def _encodings(part: str) -> Iterator[str]:
    if len(part) < SHORTEST:
        return
    raw = _as_bytes(part)
    yield from (*quoting.escapes(part), raw.hex())
    # In a Basic header it follows a user's name, so it can begin at any of three places in a group of base64.
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(raw).decode()
        for before, mixed in ((0, 0), (1, 2), (2, 3)):
            yield encode(bytes(before) + raw).decode()[mixed : (before + len(raw)) * 4 // 3]
