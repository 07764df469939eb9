"""Markdown and links from workflows, which may quote anyone: no raw HTML, no images, and every link shows its host."""

from functools import cache
from typing import TYPE_CHECKING, Any

from django.utils.html import escape, format_html
from django.utils.safestring import SafeString
from pydantic import HttpUrl, ValidationError

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_REL = "noopener noreferrer nofollow"
_TAGS = "a blockquote br code em h3 hr li ol p pre s span strong table tbody td th thead tr ul"


def link(text: str, address: str) -> SafeString:
    if (url := _web_address(address)) is None:
        return format_html("{} <span class='quiet'>(not a web address)</span>", text)
    return format_html("<a href='{}' rel='{}'>{}</a> <span class='host'>({})</span>", url, _REL, text, url.host)


def markdown(text: str) -> SafeString:
    import nh3

    cleaned = nh3.clean(
        _parser().render(text.encode(errors="backslashreplace").decode().replace("\x00", "⟨U+0000⟩")),
        tags=set(_TAGS.split()),
        attributes={"a": {"href"}, "ol": {"start"}},
        allowed_classes={"span": {"host"}},
        url_schemes={"http", "https"},
        link_rel=_REL,
    )
    return SafeString(cleaned)


def _web_address(address: str) -> HttpUrl | None:
    """Parsed as browsers parse it, so the host that is shown is the one that is reached. Look-alikes show as xn--."""
    try:
        return HttpUrl(address)
    except (ValidationError, UnicodeError):
        return None


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    def open_link(renderer: Any, tokens: Any, index: int, options: Any, found: dict[str, Any]) -> str:
        found["url"] = url = _web_address(tokens[index].attrs["href"])
        return f'<a href="{escape(url)}">' if url else ""

    def close_link(renderer: Any, tokens: Any, index: int, options: Any, found: dict[str, Any]) -> str:
        url = found.pop("url", None)
        return f'</a> <span class="host">({escape(url.host)})</span>' if url else ""

    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    parser.add_render_rule("link_open", open_link)
    parser.add_render_rule("link_close", close_link)
    parser.add_render_rule("image", lambda _, tokens, at, *rest: f"[Image left out: {escape(tokens[at].content)}]")
    # Below the page's own headings, so that a text cannot pass for one of its sections.
    parser.add_render_rule("heading_open", lambda *_: "<h3>")
    parser.add_render_rule("heading_close", lambda *_: "</h3>")
    return parser
