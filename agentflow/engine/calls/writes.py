"""The effect ledger as a step may read it: what the run and its descendants have done, or tried, to the world."""

from typing import Any
from uuid import UUID

from django.db.models import Q

from agentflow.engine import lineage
from agentflow.engine.models import Effect, Run
from agentflow.engine.reviews import asking
from agentflow.engine.statuses import CONCLUDED, EffectStatus
from agentflow.workflow.context import Decision, Write
from audit import codec
from audit.sensitive import masks


def read(run: Run, known: dict[tuple[UUID, str], Write]) -> list[Write]:
    """`known` spares decrypting again what has been concluded."""
    wanted = Q(run_id__in=lineage.with_descendants([run.id])) if run.child_count else Q(run_id=run.id)
    if run.forked_from_id:
        wanted |= Q(id__in=lineage.inherited(run))
    # A read that people turned down is not to be asked for again either.
    matters = Q(read_only=False) | Q(approval__isnull=False, status=EffectStatus.DROPPED)
    effects = Effect.objects.filter(wanted, matters, undoes=None).order_by("created_at", "ordinal")
    rows = list(effects.values_list("id", "status"))
    read = {}
    if unread := [effect_id for effect_id, status in rows if (effect_id, status) not in known]:
        loaded = Effect.objects.filter(id__in=unread).select_related("run__keyring", "approval")
        for effect in loaded.defer("run__state_box", "run__entry_box"):
            read[effect.id] = write = _as_write(effect, run)
            if effect.status in CONCLUDED:
                known[effect.id, effect.status] = write
    return [read.get(effect_id) or known[effect_id, status] for effect_id, status in rows]


def _as_write(effect: Effect, reader: Run) -> Write:
    outcome = effect.outcome
    if effect.run_id != reader.id:
        masks.watch(effect.run.mask.marked)
    # An operator has counted a fork's call as made.
    is_reused = effect.status == EffectStatus.DROPPED and "result" in outcome
    return Write(
        key=effect.key,
        workflow=effect.run.workflow,
        is_own=effect.run.workflow == reader.workflow and effect.run.generation <= reader.generation,
        action=effect.action,
        arguments=codec.decode(effect.encoded_arguments),
        status=EffectStatus.DONE.value if is_reused else effect.status,
        result=outcome.get("result"),
        error=outcome.get("message", ""),
        decision=_decision(effect),
    )


def _decision(effect: Effect) -> Decision | None:
    settled: dict[str, Any] | None = effect.decision
    if settled is None and (approval := effect.approval) and not approval.is_pending:
        approval.keyring = effect.run.keyring
        settled = asking.summary(approval)
    return Decision(**{name: value for name, value in settled.items() if name != "action"}) if settled else None
