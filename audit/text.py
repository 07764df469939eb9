"""Text on its way into a column or onto a page, where it must neither break anything nor hide anything."""

import re
import unicodedata

_NOT_FOR_POSTGRESQL = re.compile("[\x00\ud800-\udfff]")
_PERHAPS_HIDDEN = re.compile(r"[^\t\n\r\x20-\x7e]")
_HIDDEN_CATEGORIES = {"Cc", "Cf", "Cs", "Zl", "Zp"}


def fits_column(text: str) -> bool:
    return not _NOT_FOR_POSTGRESQL.search(text)


def for_column(text: str, limit: int = 300) -> str:
    """A one-line copy for searching and listing. The exact text stays in the encrypted record."""
    line = " ".join(_NOT_FOR_POSTGRESQL.sub("\ufffd", text[: limit * 4]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def revealed(text: str) -> str:
    """Spell out control, zero-width and direction-changing characters, which could make a value read as another."""

    def spell(match: re.Match[str]) -> str:
        character = match[0]
        return f"⟨U+{ord(character):04X}⟩" if unicodedata.category(character) in _HIDDEN_CATEGORIES else character

    return _PERHAPS_HIDDEN.sub(spell, text)
