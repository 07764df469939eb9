"""A new run that begins where another once stood. It inherits the state and the context, and no approval."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from django.db import transaction

from agentflow.engine import contexts, controls, lineage, starting, transition
from agentflow.engine.costs import budgets
from agentflow.engine.models import Run, Stand
from agentflow.engine.reviews import asking
from agentflow.engine.transition import IllegalTransition, Transition
from agentflow.engine.worker import entries
from agentflow.workflow.errors import InvalidInput
from approvals import obligations
from approvals.models import Kind, Obligation, Status
from audit import attachments, states
from audit.models import SYSTEM, Event

_ENTERING = ("run.started", "step.entered")


def point_for(run: Run, seq: int) -> Event:
    """The event from which a fork at `seq` begins: a step runs whole, so the one at which it last found its state."""
    if not 1 <= seq <= run.seq:
        raise InvalidInput({"at": f"This run's events go from 1 to {run.seq}"})
    return _last(run, seq, *_ENTERING, "state.corrected", "run.migrated")


@transaction.atomic
def fork(run_id: UUID, seq: int, actor: str, *, key: str | None = None, paused: bool = False) -> Run:
    with transition.changing(run_id) as o:
        original = o.run
        original.require_unerased()
        if lineage.any_erased(lineage.with_relatives([run_id])):
            raise IllegalTransition("A related run was erased, so nothing could tell which calls a fork would repeat.")
        if original.rolls_back_id:
            raise IllegalTransition("A rollback cannot be forked.")
        starting.check_names(key, None, {})
        if key and Run.objects.filter(workflow=original.workflow, key=key).exists():
            raise IllegalTransition("This key is taken in this workflow. Choose another.")
        point = point_for(original, seq)
        run = starting.on_behalf_of(original, actor)
        run.key, run.forked_from, run.origin_id = key, original, original.origin_id or lineage.root(original).id
        run.budgets = budgets.inherited(original)
        if sign_offs := _sign_offs(original, point):
            run.status, run.stand = "waiting", Stand.APPROVAL.value
        starting.create(run, beginning_at(original, point), actor=actor)
        o.append("run.forked", actor=actor, about=str(point.seq), ref=run.id)
    with transition.changing(run.id) as t:
        again = [_ask_again(t, each) for each in sign_offs]
        t.run.move = {"sign_offs": again} if again else {}
        count = messages_at(original, point.seq)
        contexts.append(t, contexts.read(original, last=count))
        t.run.message_count = count
        t.append("fork.began", actor=actor, about=str(point.seq), ref=original.id, data={"sign_offs": again})
    return controls.pause(run.id, actor) if paused else t.run


def sign_off_settled(t: Transition, obligation: Obligation) -> None:
    """The fork's step runs once every sign-off that led to it has been given again."""
    run = t.run
    if obligation.status != Status.APPROVED:
        controls.cancel_now(t, SYSTEM)
    elif waiting := [each for each in run.move["sign_offs"] if each != str(obligation.id)]:
        run.move = {"sign_offs": waiting}
    else:
        entry = run.entry
        if (
            "decision" in entry
            and entry["decision"]["status"] == Status.APPROVED
            and entry["decision"]["arguments"] is None
        ):
            entry["decision"] = asking.summary(obligation)
        t.enter(run.step, **entry)


def _last(run: Run, seq: int, *kinds: str) -> Event:
    found = Event.objects.filter(trail=run.id, seq__lte=seq, kind__in=kinds).order_by("-seq").first()
    if found is None:
        raise states.Diverged(f"The first event of the run {run.id} is missing.")
    return found


def beginning_at(original: Run, point: Event) -> starting.Beginning:
    state = original.state_as_found(_last(original, point.seq, *_ENTERING, "run.migrated").seq, point.seq)
    entry = entries.recall(original, _last(original, point.seq, *_ENTERING))
    version = _last(original, point.seq, "run.started", "run.migrated").read(original.cipher).data["version"]
    files = attachments.read_all(original.keyring, [state.value, entry])
    marked = original.mask.marked
    return starting.Beginning(
        original.workflow, version, point.step, state, original.title, files, entry, marked=marked
    )


def messages_at(run: Run, seq: int) -> int:
    if not run.message_count:
        return 0
    # A fork's context arrives with the event after its first.
    began = Event.objects.filter(trail=run.id, kind="fork.began").values_list("seq", flat=True).first() or 0
    for event in Event.objects.filter(trail=run.id, seq__lte=max(seq, began)).order_by("-seq").iterator(200):
        if digests := event.read(run.cipher).data.get("messages"):
            return max(map(int, digests))
    return 0


def _sign_offs(original: Run, point: Event) -> list[Obligation]:
    """Approvals with no call of their own. Whatever the run did next rests on them, so a fork needs them too."""
    began = Event.objects.filter(trail=original.id, kind="fork.began").first()
    owed = began.read(original.cipher).data["sign_offs"] if began else []
    sign_offs = Obligation.objects.filter(kind=Kind.APPROVAL, action="", budget_request=None)
    asked = sign_offs.filter(owner_id__in=lineage.with_descendants([original.id]))
    given = asked.filter(status=Status.APPROVED, settled_at__lte=point.at)
    descendant = original
    while (ancestor := descendant.parent) is not None:
        given |= sign_offs.filter(owner_id=ancestor.id, status=Status.APPROVED, settled_at__lte=descendant.created_at)
        descendant = ancestor
    return list((given | asked.filter(id__in=owed)).select_related("keyring").order_by("created_at"))


def _ask_again(t: Transition, earlier: Obligation) -> str:
    run = t.run
    asked: Mapping[str, Any] = earlier.request
    text = f"This run is a fork of run {str(run.forked_from_id)[:8]}. It inherits no approval, so this is asked again."
    run.mark(earlier.mask.within(asked))
    attachments.store(run.keyring, attachments.read_all(earlier.keyring, asked["evidence"]))
    request = obligations.Request(
        title=asked["title"],
        timeout=asked["timeout"],
        asked_stages=earlier.stages,
        labels=run.labels,
        bulk=False,
        asked_by=run.workflow,
        started_by=run.started_by,
        requested_by=run.requested_by or None,
        forked_by=lineage.forked_by(run),
        barred=run.barred,
        evidence=[obligations.alert(text), *asked["evidence"]],
        wording={
            "button": "Approve",
            "approved": f"the fork goes on at “{run.step}”.",
            "rejected": "the fork is cancelled.",
            "timed_out": "it expires, and the fork is cancelled.",
        },
    )
    return str(obligations.open_for(t, request).id)
