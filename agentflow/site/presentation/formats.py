"""How stored values and times read on a page. Nothing here rounds, and all text is escaped."""

import base64
import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from django.template.defaultfilters import filesizeformat
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from audit import attachments, codec
from audit.sensitive import masks, screens

_UNITS = (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1))
_LONGEST_WRITTEN_OUT = 40
_LONGEST_BESIDE_A_LABEL = 80


def label(name: object) -> str:
    text = str(name)
    return text.replace("_", " ").capitalize() if text.isidentifier() and text.islower() else text


def span(duration: timedelta) -> str:
    """The two largest units, as in "1 d 4 h"."""
    left = int(abs(duration.total_seconds()))
    parts: list[str] = []
    for unit, seconds in _UNITS:
        count, left = divmod(left, seconds)
        if count or parts:
            parts.append(f"{count} {unit}" if count else "")
    coarse = parts[:1] if abs(duration) < timedelta(hours=1) else parts[:2]
    return " ".join(filter(None, coarse)) or "0 s"


def relative(moment: datetime, now: datetime) -> str:
    if abs(now - moment) < timedelta(minutes=1):
        return "just now" if moment <= now + timedelta(seconds=2) else "in under a minute"
    return f"{span(now - moment)} ago" if moment < now else f"in {span(moment - now)}"


def exact(moment: datetime) -> str:
    return f"{moment:%a} {moment.day} {moment:%b %Y, %H:%M:%S %Z}"


def raw(value: object) -> str:
    return json.dumps(codec.plain(screens.current().hide(value)), indent=2, ensure_ascii=False)


def is_long(value: object) -> bool:
    """Such a text takes the whole width of a phone."""
    return isinstance(value, str) and len(value) > _LONGEST_BESIDE_A_LABEL


class Writer:
    """Writes one value as labelled rows. With a `budget` of values, it says where it left the rest out."""

    def __init__(self, budget: float = float("inf")) -> None:
        self._budget = budget
        self._longest_text = budget * 10
        self._cut = False
        self._screen = screens.current()

    def write(self, value: Any, under: tuple[object, ...] = ()) -> SafeString:
        """`under` are the names of the fields that it is in, by which even a short sensitive value is known."""
        self._budget -= 1
        if isinstance(value, Mapping) and next(attachments.files_in(value), None) is value:
            return format_html("{} <span class='quiet'>{}</span>", value["name"], filesizeformat(value["size"]))
        if isinstance(value, Mapping) and value:
            rows = self._within_budget(value.items())
            pairs = format_html_join(
                "", "<div><dt>{}</dt><dd>{}</dd></div>", ((label(k), self.write(v, (*under, k))) for k, v in rows)
            )
            return format_html("<dl class='rows'>{}</dl>{}", pairs, self._left_out())
        if isinstance(value, list | tuple | set | frozenset) and value:
            written = ((self.write(item, under),) for item in self._within_budget(value))
            items = format_html_join("", "<li>{}</li>", written)
            return format_html("<ol class='items'>{}</ol>{}", items, self._left_out())
        kind, text = _scalar(value)
        if field := self._screen.field_of(value, under):
            place, is_revealed = field
            shown = ("unmasked", place, text) if is_revealed else ("masked", place, masks.HIDDEN)
            return format_html("<span class='{}' data-field='{}'>{}</span>", *shown)
        # Before it is cut short, or half of a value would get past the page's last pass.
        text = self._screen.text(text)
        if len(text) > self._longest_text:
            text = f"{text[: int(self._longest_text)]}… ({len(text):,} characters in all)"
        return format_html("<span class='{}'>{}</span>", f"{kind} long" if is_long(text) else kind, text)

    def _within_budget(self, items: Any) -> Any:
        for item in items:
            if self._budget <= 0:
                self._cut = True
                return
            yield item

    def _left_out(self) -> SafeString:
        was_cut, self._cut = self._cut, False
        return format_html("<span class='quiet'>{}</span>", "… and more") if was_cut else SafeString()


def _scalar(value: Any) -> tuple[str, str]:
    match value:
        case None:
            return "quiet", "None"
        case bool():
            return "text", "Yes" if value else "No"
        case Decimal() if value.is_finite() and abs(value.adjusted()) < _LONGEST_WRITTEN_OUT:
            return "number", f"{value:,f}"
        case Decimal() | int() | float():
            return "number", str(codec.plain(value))
        case datetime():
            return "text", _moment(value)
        case date() | time():
            return "text", value.isoformat()
        case bytes():
            return "text", f"{len(value):,} bytes, in base64: {base64.b64encode(value).decode()}"
        case "" | [] | {} | set() | frozenset():
            return "quiet", "Empty"
    return "text", str(value)


def _moment(moment: datetime) -> str:
    """In the reader's zone, and as it is stored if that reads otherwise."""
    stored = f"{moment.isoformat(' ')} {getattr(moment.tzinfo, 'key', '')}".strip()
    with suppress(OverflowError):
        if moment.tzinfo and (local := timezone.localtime(moment)).utcoffset() != moment.utcoffset():
            return f"{exact(local)} ({stored})"
    return stored
