"""Running totals. A call is counted in the commit that judges it, and taken off again if it surely never runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

from django.db import connection
from django.db.models import Exists, OuterRef
from django.utils import timezone

from approvals.rules.expressions import EXACT
from approvals.rules.judging import Key
from approvals.rules.models import POLICY_ID, Share, Tally
from audit import codec
from audit.encryption import keys
from audit.encryption.cipher import Cipher
from audit.models import Keyring

_LOCK = 0x746F74616C73
_KEPT_FOR = timedelta(days=2)


@dataclass(frozen=True)
class Count:
    """A total as it would be with a call's amount."""

    name: str
    key: str
    day: date
    amount: Decimal
    sum: Decimal
    given_back: list[int]
    cipher: Cipher


def day_of(moment: datetime) -> date:
    return moment.astimezone(timezone.get_default_timezone()).date()


def count(shares: Mapping[Key, Decimal], now: datetime) -> list[Count]:
    """Nobody else counts until the caller's transaction ends."""
    if not shares:
        return []
    _lock()
    cipher, counts = Keyring.objects.get(id=POLICY_ID).cipher, []
    for (name, label), amount in shares.items():
        key = keys.fingerprint(codec.encode(["total", name, label, day_of(now)])).hex()
        box = Tally.objects.filter(key=key).values_list("sum_box", flat=True).first()
        total = EXACT.add(cipher.read(box, f"total {key}") or 0, amount)
        given_back = list(Share.objects.filter(tally_id=key, is_given_back=True))
        for share in given_back:
            total = EXACT.subtract(total, cipher.read(share.amount_box, f"share {key} {share.holder}"))
        counts.append(Count(name, key, day_of(now), amount, total, [share.id for share in given_back], cipher))
    return counts


def _lock() -> None:
    assert connection.in_atomic_block
    # One lock for all, since a commit that opens several calls could not take one for each total in a fixed order.
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK])


def reserve(counts: list[Count], holder: UUID) -> None:
    for each in counts:
        Tally(key=each.key, day=each.day, sum_box=each.cipher.write(each.sum, f"total {each.key}")).save()
        Share.objects.filter(id__in=each.given_back).delete()
        box = each.cipher.write(each.amount, f"share {each.key} {holder}")
        Share.objects.create(tally_id=each.key, holder=holder, amount_box=box)


def give_back(holder: UUID) -> None:
    """It takes no lock but its own rows', so it is safe wherever a call ends."""
    Share.objects.filter(holder=holder, is_given_back=False).update(is_given_back=True)


def forget(holders: list[UUID]) -> None:
    """Erase these calls' amounts, and each total that was only theirs. One that others share stays as high as it is."""
    shares = Share.objects.filter(holder__in=holders)
    if not shares.exists():
        return
    _lock()
    cipher, forgotten = Keyring.objects.get(id=POLICY_ID).cipher, list(shares)
    for share in forgotten:
        if share.is_given_back and (tally := Tally.objects.filter(key=share.tally_id).first()):
            amount = cipher.read(share.amount_box, f"share {tally.key} {share.holder}")
            total = EXACT.subtract(cipher.read(tally.sum_box, f"total {tally.key}"), amount)
            Tally.objects.filter(key=tally.key).update(sum_box=cipher.write(total, f"total {tally.key}"))
    shares.delete()
    shared = Exists(Share.objects.filter(tally=OuterRef("key")))
    Tally.objects.filter(~shared, key__in={share.tally_id for share in forgotten}).delete()


def prune(now: datetime, limit: int) -> bool:
    """Forget some totals of days that no call can count on any more. Says whether there may be more."""
    old = list(Tally.objects.filter(day__lt=day_of(now - _KEPT_FOR)).values_list("key", flat=True)[:limit])
    Tally.objects.filter(key__in=old).delete()
    return len(old) == limit
