"""From a run's rows to the plain values that a test sees, and to the words that say where it stands."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any
from uuid import UUID

from pydantic import BaseModel

from agentflow.engine.models import Effect, Run, Stand
from agentflow.engine.statuses import Status
from agentflow.engine.versions import catalog
from agentflow.testing import driving, handles
from agentflow.workflow import state
from agentflow.workflow.actions import actions
from agentflow.workflow.context import Failure
from agentflow.workflow.errors import InvalidInput
from agentflow.workflow.files import File
from approvals.models import Obligation
from audit import attachments, codec
from audit.models import Event

if TYPE_CHECKING:
    from agentflow.testing.bench import Bench

_STEPS_SHOWN = 20
_RUNS_SHOWN = 5


class Standing:
    """One run, as it is now."""

    def __init__(self, run_id: UUID) -> None:
        run = Run.objects.select_related("keyring").filter(id=run_id).first()
        if run is None:
            raise LookupError("This run is gone: each test, and each round of a crash test, has an empty database.")
        self.run = run

    def state(self, declared: type[BaseModel] | None) -> BaseModel:
        workflow = catalog.find(self.run.workflow, self.run.version)
        model = workflow.state if workflow else declared
        if model is None:
            raise LookupError(f"Version {self.run.version} of {self.run.workflow!r} is not loaded.")
        return state.from_tree(model, self.run.read_state().tree)

    @property
    def note(self) -> str:
        return str(self.run.ending.get("note", ""))

    @property
    def error(self) -> Failure | None:
        return Failure(self.run.ending["message"], self.run.cause) if self.run.status == Status.FAILED else None

    def effects(self) -> list[handles.Effect]:
        return [_effect(each) for each in self.run.effects.order_by("ordinal")]

    def read_file(self, file: File) -> bytes:
        return attachments.read(self.run.keyring, file.id, file.sha256)

    def children(self) -> list[UUID]:
        return list(self.run.children.order_by("ordinal").values_list("id", flat=True))

    def pending(self) -> list[Obligation]:
        below = [obligation for child in self.children() for obligation in Standing(child).pending()]
        return [*driving.pending(self.run.id), *below]

    def requests(self, bench: "Bench") -> list[handles.Request]:
        return [_request(each, bench) for each in self.pending()]

    def in_brief(self) -> str:
        run = self.run
        where = f"{run.workflow}: {run.status} at {run.step!r}"
        if error := self.error:
            return f"{where} ({error.cause}): {error}"
        if run.status in (Status.WAITING, Status.PAUSED) and run.stand:
            names = " or ".join(run.move["signals"]) if run.stand == Stand.SIGNAL else ""
            return f"{where}, for {Stand(run.stand).label}{names and ': '}{names}"
        return f"{where}: {self.note}" if self.note else where

    def in_full(self) -> str:
        run = self.run
        entered = Event.objects.filter(trail=run.id, kind__in=["run.started", "step.entered"]).order_by("seq")
        steps = list(entered.values_list("step", flat=True))
        lines = [f"steps: {'… ' if len(steps) > _STEPS_SHOWN else ''}{' → '.join(steps[-_STEPS_SHOWN:])}"]
        lines.append(f"state: {run.read_state().value!r:.1000}")
        for effect in self.effects():
            why = f": {effect.error}" if effect.error else ""
            lines.append(f"effect: {effect.action}({effect.arguments!r:.300}) is {effect.status}{why}")
        for doubt in Event.objects.filter(trail=run.id, kind="effect.in_doubt").order_by("seq"):
            lines.append(f"doubt about {doubt.about}: {doubt.read(run.cipher).data['message']}")
        lines += [f"pending: {each.title}" for each in driving.pending(run.id)]
        lines += run.ending.get("traceback", "").splitlines()
        for child in self.children()[:_RUNS_SHOWN]:
            lines += f"child {Standing(child).in_full()}".splitlines()
        return "\n  ".join([self.in_brief(), *lines])


def newest_in_full() -> str:
    newest = Run.objects.filter(parent=None).order_by("-created_at").values_list("id", flat=True)[:_RUNS_SHOWN]
    return "\n".join(Standing(each).in_full() for each in reversed(list(newest)))


def _effect(effect: Effect) -> handles.Effect:
    action, outcome = actions.get(effect.action, effect.action_version), effect.outcome
    result = outcome.get("result")
    return handles.Effect(
        action=effect.action,
        arguments=_arguments(effect.action, effect.action_version, effect.encoded_arguments),
        status=effect.status,
        result=action.restore_result(result) if action and result is not None else result,
        error=Failure(outcome["message"], outcome["cause"]) if "cause" in outcome else None,
        attempts=effect.attempts,
        key=effect.key,
    )


def _request(obligation: Obligation, bench: "Bench") -> handles.Request:
    shown = obligation.request
    action = shown["action"]
    return handles.Request(
        kind=obligation.kind,
        title=shown["title"],
        action=action,
        arguments=action and _arguments(action, shown["action_version"], codec.encode(shown["arguments"])),
        reviewers=obligation.reviewers,
        quorum=obligation.quorum,
        stages=[(each["reviewers"], each["quorum"]) for each in obligation.stages if each["reviewers"]],
        deadline=obligation.deadline,
        evidence=shown["evidence"],
        _bench=bench,
        _id=obligation.id,
    )


def _arguments(name: str, version: int, encoded: bytes) -> dict[str, Any]:
    """With their types, unless the action has changed since."""
    if action := actions.get(name, version):
        with suppress(InvalidInput):
            return action.restore(encoded)
    return dict(codec.decode(encoded))
