"""What outside calls repeat of their events, for `audit verify` to compare."""

from collections.abc import Iterator

from django.db.models import Exists, F, OuterRef, TextField, Value
from django.db.models.functions import Concat

from agentflow.outside.models import OutsideCall
from agentflow.outside.redeeming import RECALLED, REDEEMED
from audit.models import Event
from audit.verification.copies import Copy


def copies() -> Iterator[Copy]:
    calls = OutsideCall.objects.annotate(trail=F("obligation_id"))
    yield Copy(
        "redemption of the obligation",
        Event.objects.filter(kind__in=[REDEEMED, RECALLED]).values_list("trail", "ref", "at"),
        calls.exclude(redeemed_at=None).values_list("trail", "obligation_id", "redeemed_at"),
    )
    endings = Event.objects.filter(kind__in=[f"call.{each}" for each in ("done", "failed", "dropped", "in_doubt")])
    later = endings.filter(trail=OuterRef("trail"), seq__gt=OuterRef("seq"))
    yield Copy(
        "outcome of the obligation",
        endings.filter(~Exists(later)).values_list("trail", "ref", "kind"),
        calls.exclude(status__in=["intended", "started"]).values_list(
            "trail", "obligation_id", Concat(Value("call."), "status", output_field=TextField())
        ),
    )
