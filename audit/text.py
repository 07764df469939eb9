"""Text on its way into a column or onto a page, where it must neither break anything nor hide anything."""

import codecs
import re
import unicodedata

_NOT_FOR_POSTGRESQL = re.compile("[\x00\ud800-\udfff]")
_PERHAPS_HIDDEN = re.compile(r"[^\t\n\r\x20-\x7e]")
_HIDDEN_CATEGORIES = {"Cc", "Cf", "Cs", "Zl", "Zp"}
# Letters, marks and symbols by category, which draw nothing: fillers, joiners, variation selectors, blank Braille.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_AS_EMOJI = "\ufe0f"


def fits_column(text: str) -> bool:
    return not _NOT_FOR_POSTGRESQL.search(text)


def storable(text: str) -> str:
    return _NOT_FOR_POSTGRESQL.sub("\ufffd", text)


def for_column(text: str, limit: int = 300) -> str:
    """A one-line copy for searching and listing. The exact text stays in the encrypted record."""
    line = " ".join(storable(text[: limit * 4]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def revealed(text: str) -> str:
    """Spell out control, zero-width and direction-changing characters, which could make a value read as another."""

    def spell(match: re.Match[str]) -> str:
        character, at = match[0], match.start()
        if character == _AS_EMOJI and at and unicodedata.category(text[at - 1]) == "So":
            return character
        is_hidden = unicodedata.category(character) in _HIDDEN_CATEGORIES or _BLANK.match(character)
        return f"⟨U+{ord(character):04X}⟩" if is_hidden else character

    return _PERHAPS_HIDDEN.sub(spell, text)


def from_saved(content: bytes) -> str | None:
    """A file's text, in UTF-8 or as Windows saves it. None if it is not text."""
    is_utf_16 = content[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    try:
        text = content.decode("utf-16" if is_utf_16 else "utf-8-sig")
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else text
