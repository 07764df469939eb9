"""What runs and effects repeat of their events, for `audit verify` to compare."""

from collections.abc import Iterator

from django.db.models import F, TextField, Value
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
    for kind, rows in {
        "effect.started": effects.filter(attempts__gt=0),
        "effect.done": effects.filter(status__in=[EffectStatus.DONE, EffectStatus.UNDONE]),
        "effect.undone": effects.filter(status=EffectStatus.UNDONE),
    }.items():
        said = events.filter(kind=kind).values_list("trail", "ref")
        yield Copy("status of the effect", said, rows.values_list("run_id", "id"))
