"""The text of a file, as editors and spreadsheets save it."""

import codecs
import re
import unicodedata

from agentflow.workflow.errors import InvalidInput

# UTF-32 first, since its mark begins with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
# What other code pages, and UTF-8 with a stray byte, look like when read as Western European.
_GARBLED = re.compile(r"[À-ÿ]{4}|[a-z][¡-¬¯-³µ¶¸-º¼-¿][a-z]|[ÂÃ][\xa0-¿]|â€|\0")
_REMEDY = "Save it as UTF-8."


def decode(content: bytes, encoding: str | None = None) -> str:
    """With `\\n` for every line's end, and accents composed. Raises `InvalidInput`."""
    encoding = next((name for mark, name in _MARKS.items() if content.startswith(mark)), encoding)
    try:
        text = content.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        if encoding:
            raise InvalidInput({"": f"The file is not {encoding}, from byte {error.start:,}. {_REMEDY}"}) from None
        text = content.decode("cp1252", errors="replace").replace("\ufffd", "\0")
        if _GARBLED.search(text):
            raise InvalidInput({"": f"The file is not text in UTF-8 or Windows-1252. {_REMEDY}"}) from None
    except (LookupError, UnicodeError):
        raise InvalidInput({"": f"{encoding!r} is not an encoding of text files."}) from None
    if "\0" in text:
        raise InvalidInput({"": f"The file is not text, or is UTF-16 with no byte-order mark. {_REMEDY}"})
    return unicodedata.normalize("NFC", re.sub(r"(?<!\r)\r++\n|\r", "\n", text.lstrip("\ufeff").rstrip("\x1a")))
