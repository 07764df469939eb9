"""Reading a number as people in different countries type it. What could be read in two ways is asked about."""

import re
from decimal import Decimal

_LONGEST = 60
_SPACES = str.maketrans({"\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2019": "'", "\u2212": "-"})
_EITHER = re.compile(r"0*([1-9][0-9]{0,2})[.,]([0-9]{3})")
_PLAIN = re.compile(r"(?=.)(?P<whole>[0-9]*)(?:[.,](?P<part>[0-9]+))?")
_GROUPED = re.compile(
    r"(?P<whole>[1-9][0-9]{0,2}(?P<mark>[., '])[0-9]{3}(?:(?P=mark)[0-9]{3})*)(?:(?!(?P=mark))[.,](?P<part>[0-9]+))?"
)
_IN_LAKHS = re.compile(r"(?P<whole>[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3})(?:\.(?P<part>[0-9]+))?")


def read(typed: str, *, is_whole: bool = False) -> Decimal:
    """Digit for digit, so that 80.00 stays 80.00. Raises ValueError with what to type instead."""
    text = typed.translate(_SPACES).strip()
    sign, digits = ("-", text[1:]) if text.startswith("-") else ("", text.removeprefix("+"))
    if either := _EITHER.fullmatch(digits):
        left, right = sign + either[1], either[2]
        if is_whole:
            raise ValueError(f"Type a whole number with no point or comma, such as {left}{right}.")
        raise ValueError(
            f"{text} can be read in two ways. Type {left}{right} if you mean thousands, "
            f"or {left}.{right}0 if you mean decimals."
        )
    forms = (_PLAIN, _GROUPED, _IN_LAKHS) if len(digits) <= _LONGEST else ()
    if not (found := next(filter(None, (form.fullmatch(digits) for form in forms)), None)):
        raise ValueError(f"Type a number, such as {'1234' if is_whole else '1234.50'}, with no currency or unit.")
    whole = re.sub("[^0-9]", "", found["whole"])
    return Decimal(f"{sign}{whole}.{found['part']}" if found["part"] else sign + whole)
