"""Turn a stranger's bytes into an XML tree, or say why they are not an invoice."""

import codecs
import re

from lxml import etree

MAX_BYTES = 20 * 1024 * 1024
# A tree takes far more memory than its text. An invoice of 20,000 lines stays below this.
MAX_TAGS_AND_ATTRIBUTES = 1_500_000

_OTHER_FORMATS = {
    b"%PDF": "a PDF",
    b"PK\x03\x04": "a ZIP archive or an office document",
    b"\x1f\x8b": "a compressed archive",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
}
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*?encoding\s*=\s*["']([\w.-]+)""")
# Python also has codecs that are not character sets, and a file must not choose one of those.
_CHARACTER_SETS = ("iso8859", "cp", "mac-", "koi8", "shift_jis", "euc_", "gb", "big5")
_PROLOG = re.compile(r"(?:\s+|<\?.*?\?>|<!--.*?-->)*+", re.DOTALL)
_START_TAG = re.compile(r"<([^\W\d][\w.:-]{0,200})[\s/>]")
_ROOTS = ("Invoice", "CreditNote", "CrossIndustryInvoice", "StandardBusinessDocument")
_CUT_SHORT = "The file is cut short: it ends before the invoice does."


class UnreadableInvoice(Exception):
    """The file cannot be read as an invoice. The message is a sentence that names the cause."""


def parse(content: bytes) -> etree._Element:
    """The root element, with comments and processing instructions gone."""
    if len(content) > MAX_BYTES:
        raise UnreadableInvoice("The file is over 20 MB, the limit for an invoice.")
    for signature, name in _OTHER_FORMATS.items():
        if content[:1024].lstrip().startswith(signature):
            raise UnreadableInvoice(f"The file is {name}, not an XML invoice in UBL or CII.")

    text = _decode(content).lstrip("\ufeff \t\r\n").rstrip("\x00\x1a \t\r\n")
    if not text:
        raise UnreadableInvoice("The file is empty.")
    root_name = _root_name(text)
    if text.count("<") + text.count("=") > MAX_TAGS_AND_ATTRIBUTES:
        raise UnreadableInvoice("The file holds too many XML elements to be an invoice.")

    parser = etree.XMLParser(
        encoding="utf-8",  # Whatever the declaration says: the text is already decoded.
        resolve_entities=False,
        no_network=True,
        huge_tree=True,  # An attachment can be over 10 MB. With no DOCTYPE, nothing can expand.
        remove_comments=True,
        remove_pis=True,
    )
    try:
        return etree.fromstring(text.encode(), parser)
    except etree.XMLSyntaxError as error:
        if not re.search(rf"</{re.escape(root_name)}\s*>", text):
            raise UnreadableInvoice(_CUT_SHORT) from error
        raise UnreadableInvoice(f"The file is not well-formed XML: {' '.join(error.msg.split())[:200]}.") from error


def _root_name(text: str) -> str:
    """Look at how the text begins, so that the parser never meets a DOCTYPE."""
    body = _PROLOG.sub("", text, count=1)
    if body[:14].lower() == "<!doctype html":
        raise UnreadableInvoice("The file is a web page with a DOCTYPE, not an XML invoice in UBL or CII.")
    if body[:9].upper() == "<!DOCTYPE" or body.startswith("<!ENTITY"):
        raise UnreadableInvoice("The file declares a DOCTYPE or entities, which an invoice must not do.")
    start = _START_TAG.match(body)
    if start is None:
        if text.startswith("<") and (">" not in body or body.startswith("<!--")):
            raise UnreadableInvoice(_CUT_SHORT)
        raise UnreadableInvoice("The file is not XML, so it is not an invoice in UBL or CII.")
    local_name = start[1].rpartition(":")[2]
    if local_name == "CrossIndustryDocument":
        raise UnreadableInvoice("The file is in ZUGFeRD 1, which is older than EN 16931: ask for UBL or CII.")
    if local_name not in _ROOTS:
        raise UnreadableInvoice(f"The file is XML, but not an invoice in UBL or CII: its root element is {local_name}.")
    return start[1]


def _decode(content: bytes) -> str:
    """Believe the bytes before the declaration, which editors leave as it was when they save in another encoding."""
    certain = _encoding_from_first_bytes(content)
    try:
        # An incremental decoder drops half a character at the end, so such a file is reported as cut short.
        return codecs.getincrementaldecoder(certain or "utf-8")().decode(content)
    except UnicodeError as error:
        if certain:
            raise UnreadableInvoice(f"The file starts as {certain.upper()} text, but is not valid as that.") from error
    encoding = _legacy_encoding(content)
    try:
        return content.decode(encoding)
    except UnicodeError as error:
        raise UnreadableInvoice(f"The file is not XML: it is not text in UTF-8 or {encoding}.") from error


def _encoding_from_first_bytes(content: bytes) -> str | None:
    for encoding in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
        if content.startswith(tuple(first.encode(encoding) for first in "\ufeff< \t\r\n")):
            return encoding
    return "utf-8" if content.startswith(codecs.BOM_UTF8) else None


def _legacy_encoding(content: bytes) -> str:
    """The encoding of bytes that are not UTF-8."""
    match = _DECLARED_ENCODING.match(content[:1024])
    declared = match[1].decode() if match else "utf-8"
    unknown = f"The file declares the encoding {declared[:40]}, which is not known: save it as UTF-8."
    try:
        encoding = codecs.lookup(declared).name
    except LookupError as error:
        raise UnreadableInvoice(unknown) from error
    if encoding == "iso8859-1":
        return "cp1252"  # The same letters, plus the euro sign and quotes that Windows writes under this name.
    if encoding.startswith(_CHARACTER_SETS):
        return encoding
    if not encoding.startswith(("utf", "ascii")):
        raise UnreadableInvoice(unknown)
    # Reading damaged UTF-8 as Windows-1252 would silently turn a known supplier into a new one.
    if match and re.search(rb"[\xc3-\xc5][\x80-\xbf]|\xe2[\x80\x82][\x80-\xbf]", content):
        raise UnreadableInvoice("The file mixes UTF-8 with another encoding: save it as UTF-8.")
    return "cp1252"
