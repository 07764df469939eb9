"""The export of effects: each call that was attempted and could change the world, with who authorised it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from uuid import UUID

from django.db.models import F, Q, QuerySet

from agentflow.engine.models import Effect
from approvals import deciding
from approvals.models import Choice, Decision, Status
from audit import codec, exporting
from audit.encryption.cipher import Unreadable
from audit.models import Event
from audit.searching import Search
from audit.tables import Row

_STARTED = "effect.started"
_COLUMNS = (
    *("started_at", "finished_at", "action", "status", "arguments", "result", "error"),
    *("authority", "authorised_by", "authorised_at", "started_by", "requested_by", "workflow", "title"),
    *("run", "effect", "key", "action_version", "attempts", "obligation", "digest", "undoes", "missing"),
)


def _approvals() -> QuerySet[Decision]:
    """Those that count: an edit voids the votes before it."""
    return Decision.objects.filter(
        choice=Choice.APPROVE, obligation__status=Status.APPROVED, revision=F("obligation__revision")
    )


def _find(search: Search) -> QuerySet[Event]:
    effects = Effect.objects.filter(Q(read_only=False) | Q(approval__isnull=False))
    if person := search.cleaned_data["actor"]:
        theirs = _approvals().filter(Q(actor=person) | Q(on_behalf_of=person))
        effects = effects.filter(approval__in=theirs.values("obligation"))
    if (outcome := search.cleaned_data["outcome"]).startswith("request."):
        effects = effects.filter(approval__status=outcome.removeprefix("request."))
    without = ["actor", *(["outcome"] if outcome.startswith("request.") else [])]
    return search.apply(without=without).filter(kind=_STARTED, ref__in=effects.values("id")).defer("payload")


def _describe(attempts: list[Event]) -> Iterator[Row]:
    loaded = Effect.objects.select_related("run__keyring", "approval").defer("run__state_box", "run__entry_box")
    effects = loaded.in_bulk([each.ref for each in attempts])
    votes = defaultdict(list)
    for vote in _approvals().filter(obligation__in=[each.approval_id for each in effects.values()]).order_by("id"):
        votes[vote.obligation_id].append(vote)
    for attempt in attempts:
        effect = effects[attempt.ref]
        earlier = Event.objects.filter(trail=attempt.trail, seq__lt=attempt.seq, kind=_STARTED, ref=effect.id)
        if effect.attempts == 1 or not earlier.exists():
            yield _row(effect, votes.get(effect.approval_id or UUID(int=0), []))


def _row(effect: Effect, votes: list[Decision]) -> Row:
    run = effect.run
    content, missing = exporting.opened(run, lambda _: run.mask.hide_fields(_content(effect, votes)))
    votes = [] if missing == "damaged" else votes
    return {
        **{name: getattr(effect, name) for name in ("started_at", "finished_at", "action", "action_version")},
        **{name: getattr(effect, name) for name in ("status", "key", "attempts")},
        **{name: getattr(run, name) for name in ("started_by", "requested_by", "workflow", "title")},
        **(content or dict.fromkeys(("arguments", "result", "error"))),
        "authority": ("rule" if votes[-1].rule else "people") if votes else "" if effect.approval_id else "workflow",
        "authorised_by": "; ".join(each.rule or " for ".join(each.people) for each in votes),
        "authorised_at": votes[-1].at if votes else None,
        "digest": votes[-1].digest if votes else None,
        "run": run.id,
        "effect": effect.id,
        "obligation": effect.approval_id,
        "undoes": effect.undoes_id,
        "missing": missing,
    }


def _content(effect: Effect, votes: list[Decision]) -> dict[str, Any]:
    # The row's own link to its approval is in the clear, and so could have been pointed at another.
    if (effect.decision or {}).get("obligation") != (effect.approval_id and str(effect.approval_id)):
        raise Unreadable("The effect is linked to an approval that is not its own.")
    arguments, outcome = effect.encoded_arguments, effect.outcome
    if approval := effect.approval:
        # So are the votes' columns, and the box that held the arguments before an edit opens as well as the last.
        approval.keyring, approval.current_decisions = effect.run.keyring, votes
        for vote in votes:
            vote.obligation = approval
        if not deciding.is_approval_of(approval, effect.action, effect.action_version, arguments):
            raise Unreadable("The effect is not the call that its votes approved.")
    return {
        "arguments": codec.decode(arguments),
        "result": outcome.get("result"),
        "error": outcome.get("message"),
    }


EFFECTS = exporting.Table("Calls, with who authorised each", _COLUMNS, _find, _describe)
