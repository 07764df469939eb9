"""Finding every address of this site that an answer gives, wherever in it that is."""

import re
from html.parser import HTMLParser
from urllib.parse import parse_qsl, urlsplit


class _Attributes(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found = []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        # Every attribute counts, also one that a script reads. `data-key="/"` is a key of the keyboard.
        self.found += [(name, value) for name, value in attributes if value and name != "data-key"]


def links_in(page):
    return [value for name, value in _Attributes(page).found if name == "href"]


def addresses_in(text, origin, headers=()):
    """As paths. Also those that ride in another's query, as `next` does."""
    given = [value for _, value in [*_Attributes(text).found, *headers]]
    given += re.findall(rf"{re.escape(origin)}(/[^\s\"'<>|\\]*)", " ".join([text, *given]))
    # Swagger's page keeps the address of the description in a block of JSON.
    given += re.findall(r'"url": "(/[^"]*)"', text)
    given += [value for each in given if "?" in each for _, value in parse_qsl(each.partition("?")[2])]
    return {urlsplit(each).path for each in given if re.match("/(?!/)", each)}


def astray(addresses, prefix):
    return {each for each in addresses if not each.startswith(f"{prefix}/") or (prefix and each.startswith(prefix * 2))}
