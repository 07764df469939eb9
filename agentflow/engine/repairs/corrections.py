"""An admin's correction of the state of a run that is standing still."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from agentflow.engine import starting
from agentflow.engine.models import Run
from agentflow.engine.statuses import Status
from agentflow.engine.transition import IllegalTransition, changing
from agentflow.engine.versions import catalog
from agentflow.workflow import state
from agentflow.workflow.errors import InvalidInput
from agentflow.workflow.files import noticing_files, unstored
from approvals.models import Kind, Obligation
from audit import attachments, editing
from audit.sensitive import masks

CORRECTABLE = (Status.PAUSED, Status.FAILED)
MAX_REASON = 10_000


def correct(run_id: UUID, changes: Mapping[str, Any], *, seq: int, reason: str, actor: str) -> Run:
    """Replace some fields. `seq` is the run's latest event as the admin saw it. Call it outside any transaction."""
    if not reason.strip() or len(reason) > MAX_REASON:
        raise InvalidInput({"reason": f"Say why, in up to {MAX_REASON:,} characters"})
    seen = Run.objects.select_related("keyring").get(id=run_id)
    _require_unchanged(seen, seq)
    workflow = catalog.find(seen.workflow, seen.version)
    if seen.rolls_back_id:
        raise IllegalTransition("A rollback's state is the engine's own.")
    if workflow is None:
        raise IllegalTransition(f"Version {seen.version} of {seen.workflow!r} is not loaded, so nothing can check it.")
    stored = seen.read_proven_state()
    before = stored.value
    if unknown := [name for name in changes if name not in before and name not in workflow.state.model_fields]:
        raise InvalidInput(dict.fromkeys(unknown, "The workflow's state has no such field"))
    try:
        given = editing.with_changes(before, seen.mask.restore(before, changes))
    except masks.SentBack as error:
        raise InvalidInput({error.name: str(error)}) from None
    with noticing_files() as noticed, masks.watching(seen.mask.marked) as watched:
        valid, tree = state.to_tree(workflow.state, state.from_correction(workflow.state, given))
        corrected, title = starting.state_of(tree), starting.title_of(workflow, valid)
    if corrected.encoded == stored.encoded:
        raise InvalidInput({"changes": "Nothing differs from the stored state"})

    with changing(run_id) as t:
        run = t.run
        _require_unchanged(run, seq)
        sign_offs = Obligation.objects.filter(kind=Kind.APPROVAL, action="", budget_request=None)
        if sign_offs.filter(owner_id=run.id, status="pending").exists():
            raise IllegalTransition("A sign-off is pending. Its reviewers would approve what they were not shown.")
        attachments.store(run.keyring, unstored(noticed))
        run.mark(watched.within(corrected.value))
        t.state = stored
        t.stage_state(corrected)
        # Whoever has had a hand in the state may not approve what comes of it.
        run.title, run.barred = title or run.title, list(dict.fromkeys([*run.barred, actor]))
        fields = editing.changed_names(before, corrected.value)
        t.append("state.corrected", actor=actor, data={"comment": reason, "fields": fields})
    return run


def _require_unchanged(run: Run, seq: int) -> None:
    if run.status not in CORRECTABLE:
        raise IllegalTransition(f"Only a paused or failed run can be corrected, and this one is {run.status}.")
    if run.seq != seq:
        raise IllegalTransition("Something has happened to this run since you read it. Read it again.")
