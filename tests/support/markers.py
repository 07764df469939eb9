"""Text that must never be found outside a box, and looking for it however it is spelt."""

import base64

MARKER = "zqxvjmarkerkw"
IN_THE_CLEAR = "zqxvjinsightkw"
"""For what is meant to be found, which shows that a search can find anything."""


def marked(kind):
    return f"{MARKER}-{kind}"


def sightings(text, content):
    """Each place where it is, as text, in hexadecimal or in base64, with what follows."""
    plain = text.encode()
    # In base64, the first and last letters depend on what stands round it, and the rest on its offset.
    shifted = [base64.b64encode(plain[skip:][: (len(plain) - skip) // 3 * 3]) for skip in range(3)]
    spellings = [plain, plain.hex().encode(), *shifted, *(each.hex().encode() for each in shifted)]
    lower = content.lower()
    return [content[at : at + 120] for each in spellings if (at := lower.find(each.lower())) >= 0]
