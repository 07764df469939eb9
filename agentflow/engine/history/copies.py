"""What runs and effects repeat of their events, for `audit verify` to compare."""

from collections.abc import Iterator

from django.db.models import F, Min, TextField, Value
from django.db.models.functions import Concat

from agentflow.engine.models import Effect, Run
from agentflow.engine.statuses import FINISHED, EffectStatus
from audit.models import Event
from audit.verification.copies import Copy


def copies() -> Iterator[Copy]:
    events, effects = Event.objects, Effect.objects
    yield Copy(
        "status of the run",
        events.filter(kind__in=[f"run.{each}" for each in FINISHED]).values_list("trail", F("trail"), "kind"),
        Run.objects.filter(status__in=FINISHED).values_list(
            "id", F("id"), Concat(Value("run."), "status", output_field=TextField())
        ),
    )
    yield Copy(
        "effect",
        events.filter(kind="effect.intended").values_list("trail", "ref", "about", "at"),
        effects.values_list("run_id", "id", "action", "created_at"),
    )
    attempts = events.filter(kind="effect.started").values("trail", "ref").annotate(first=Min("at"))
    yield Copy(
        "status of the effect",
        attempts.values_list("trail", "ref", "first"),
        effects.filter(attempts__gt=0).values_list("run_id", "id", "started_at"),
    )
    yield Copy(
        "status of the effect",
        events.filter(kind="effect.done").values_list("trail", "ref", "at"),
        effects.filter(status__in=[EffectStatus.DONE, EffectStatus.UNDONE]).values_list("run_id", "id", "finished_at"),
    )
    yield Copy(
        "status of the effect",
        events.filter(kind="effect.undone").values_list("trail", "ref"),
        effects.filter(status=EffectStatus.UNDONE).values_list("run_id", "id"),
    )
