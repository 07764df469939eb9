"""The bytes of a business key. Equal keys must give equal bytes: 10 and 10.00, or one instant in two zones."""

from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from typing import Any

from audit import codec


def encode(action: str, key: object) -> bytes:
    return codec.encode([action, _one_spelling(codec.decode(codec.encode(key)))])


def _one_spelling(key: Any) -> Any:
    match key:
        case int() | float() | Decimal() if not isinstance(key, bool):
            exact = Decimal(repr(key) if isinstance(key, float) else key)
            return exact.normalize(Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)) if exact else Decimal(0)
        case datetime() if key.tzinfo:
            return key.astimezone(UTC)
        case list() | tuple():
            return [_one_spelling(part) for part in key]
        case Mapping() | set() | frozenset():
            return sorted(map(_one_spelling, key.items() if isinstance(key, Mapping) else key), key=codec.encode)
    return key
