"""Reading a contract's text from its file."""

from agentflow import File, InvalidInput

LONGEST = 150_000
_WORD_RTF_OR_PDF = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf", b"%PDF-"


def read_contract(file: File) -> str:
    """Raises `InvalidInput`."""
    if file.read().startswith(_WORD_RTF_OR_PDF):
        raise InvalidInput({"": "A contract must be plain text, and this is a Word, RTF or PDF file. Save it as text."})
    text = file.read_text().strip()
    if not 1 <= len(text) <= LONGEST:
        raise InvalidInput({"": f"A contract has 1 to {LONGEST:,} characters, and this has {len(text):,}."})
    return text
