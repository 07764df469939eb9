"""The last pass over a page: sensitive values leave its text, and buttons to reveal them are put in."""

import functools
import html
import itertools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.template import Engine, RequestContext
from django.utils.html import format_html

from agentflow.site.presentation import formats
from audit.database.outages import DATABASE_LOST
from audit.encryption.cipher import Unreadable
from audit.sensitive import masks, screens

_BAR = "<!-- sensitive -->"
_TAG = re.compile(r"(<[^>]*>)")
_MARKUP = re.compile(r"\{%.*?%}|\{\{.*?}}|<(?:\{%.*?%}|[^>])*>")
# Attributes that a person reads. Of addresses, only an author's: ours name nothing but ids.
_READABLE = re.compile(r"""(\s(?:alt|title|aria-label)=|\shref=(?=["']http))(?:"([^"]*)"|'([^']*)')""")
_VALUE = re.compile(r"<span class='(masked|unmasked)' data-field='(\d+)'>(.*?)</span>", re.DOTALL)


class ScreenPages:
    """The middleware."""

    def __init__(self, view: Callable[[HttpRequest], HttpResponse]) -> None:
        self._view = view

    def __call__(self, request: HttpRequest) -> HttpResponse:
        with screens.screening(request), masks.watching():
            return self._view(request)

    def process_exception(self, request: HttpRequest, error: Exception) -> None:
        """Its traceback is about to be logged."""
        try:
            masks.watch(screens.current().mask.marked)
        except (Unreadable, *DATABASE_LOST):
            return


def masked(markup: str) -> str:
    screen = screens.current()
    if not screen.mask:
        return markup

    def in_text(escaped: str) -> str:
        text = html.unescape(escaped)
        hidden = text if escaped.strip() in _own_words() else screen.text(text)
        return escaped if hidden == text else html.escape(hidden)

    def in_tag(tag: str) -> str:
        def attribute(found: re.Match[str]) -> str:
            given = found[2] or found[3] or ""
            return found[0] if (hidden := in_text(given)) == given else f'{found[1]}"{hidden}"'

        return _READABLE.sub(attribute, tag)

    return "".join(in_tag(part) if index % 2 else in_text(part) for index, part in enumerate(_TAG.split(markup)))


@functools.cache
def _own_words() -> frozenset[str]:
    """What the templates themselves say. A sensitive first name must not turn "What will run" into a riddle."""
    folders: Any = settings.TEMPLATES[0]["DIRS"]
    sources = (file.read_text(encoding="utf-8") for folder in folders for file in Path(folder).rglob("*.html"))
    return frozenset(words.strip() for source in sources for words in _MARKUP.split(source))


def with_buttons(page: str, request: HttpRequest | None, engine: Engine) -> str:
    """Only on a page of the site that can be come back to: not on an outsider's, nor on the answer to a form."""
    met = screens.current().met
    if not (met and request and _BAR in page):
        return page
    names, count, can_return = [each.name for each in met], itertools.count(1), request.method != "POST"

    def value(found: re.Match[str]) -> str:
        kind, field, anchor = found[1], int(found[2]), f"sensitive-{next(count)}"
        shown = f"<span class='{kind}' id='{anchor}'>{found[3]}</span>"
        if kind == "unmasked" or not can_return:
            return shown
        button = " <button class='reveal' form='reveal-{}' name='at' value='{}' aria-label='Reveal {}'>Reveal</button>"
        return shown + format_html(button, field, anchor, formats.label(names[field]))

    # A live update asks for the page under another address than the one that the reader is at.
    here = urlsplit(request.headers.get("HX-Current-URL") or request.get_full_path())
    context = {
        "hidden": [(place, field) for place, (field, is_revealed) in enumerate(met.items()) if not is_revealed],
        "revealed": [field for field, is_revealed in met.items() if is_revealed],
        "here": f"{here.path}?{here.query}".removesuffix("?"),
        "can_return": can_return,
        "minutes": screens.REVEALED_FOR.seconds // 60,
    }
    bar = engine.get_template("components/sensitive.html").render(RequestContext(request, context))
    return _VALUE.sub(value, page).replace(_BAR, bar, 1)
