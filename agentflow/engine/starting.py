"""Starting a run."""

import logging
import uuid
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

from django.db import IntegrityError, transaction
from pydantic import BaseModel

from agentflow.engine import doorbell
from agentflow.engine.models import Run
from agentflow.engine.statuses import Status
from agentflow.engine.transition import Transition
from agentflow.engine.worker import traces
from agentflow.workflow import limits, scope, state
from agentflow.workflow.definition import Workflow, workflows
from agentflow.workflow.errors import DefinitionError, InvalidInput
from agentflow.workflow.files import noticing_files, unstored
from audit import attachments, clock, codec
from audit.database import storing
from audit.encryption import keys
from audit.sensitive import masks, quoting
from audit.states import State
from audit.text import fits_column, for_column

logger = logging.getLogger(__name__)

MAX_NAME = 200
MAX_LABELS = 32


@dataclass(frozen=True)
class Beginning:
    """A validated input. Making one runs the author's code, so that storing it does not."""

    workflow: str
    version: int
    step: str
    state: State
    title: str
    files: Mapping[uuid.UUID, bytes]
    entry: Mapping[str, Any] = field(default_factory=dict)
    """What the first step finds in its context, as `Transition.enter` takes it."""
    rolls_back: uuid.UUID | None = None
    marked: Sequence[masks.Marked] = ()


def find_workflow(name: str) -> Workflow[Any]:
    loaded = workflows.newest()
    if name not in loaded:
        known = f"Loaded: {', '.join(loaded)}" if loaded else "None is loaded: name yours with --workflows"
        raise InvalidInput({"workflow": f"There is no workflow {for_column(name, 100)!r}. {known}."})
    return loaded[name]


def prepare(workflow: Workflow[Any], given: object) -> Beginning:
    workflow.check()
    with noticing_files() as files, masks.watching() as watched:
        valid, tree = state.to_tree(workflow.state, state.from_input(workflow.state, given))
    marked = watched.within(codec.unpack(tree)) if watched else []
    if scope.current.get() is None and files.keys() - unstored(files).keys():
        raise InvalidInput({"": "A file must come with its content: a reference to another run's file is of no use."})
    contents = {file.id: file.read() for file in files.values()}
    with masks.watching(marked):
        title = title_of(workflow, valid)
    return Beginning(
        workflow.name, workflow.version, workflow.first_step, state_of(tree), title, contents, marked=marked
    )


def state_of(tree: codec.Tree) -> State:
    storable = State.of(tree)
    limits.require_size(storable.encoded, "The state")
    return storable


def title_of(workflow: Workflow[Any], valid: BaseModel) -> str:
    try:
        return for_column(masks.without_watched(workflow.title(valid) or "")) if workflow.title else ""
    except Exception as error:
        # A title is a convenience, and no reason to stop work.
        logger.warning("The title of a run of %s raised %s.", workflow.name, type(error).__name__)
        return ""


def start(
    workflow: Workflow[Any],
    given: object,
    *,
    started_by: str,
    key: str | None = None,
    requested_by: str | None = None,
    labels: Mapping[str, str] | None = None,
    behind: Sequence[str] = (),
) -> tuple[Run, bool]:
    """The run, and whether it is new. Joins the caller's transaction. `behind` is whoever stands behind an agent.

    `given` is the input, or what `prepare` made of it before that transaction began.
    """
    if (running := scope.current.get()) and running.in_step:
        raise DefinitionError("A step may run more than once, so it cannot start a run itself. Return spawn(…).")
    labels = dict(labels or {})
    check_names(key, requested_by, labels)
    beginning = given if isinstance(given, Beginning) else prepare(workflow, given)
    _refuse_sensitive_names(beginning, key, labels)
    requested_by = (requested_by or "").strip()
    barred = list(dict.fromkeys(filter(None, [started_by, requested_by, *behind])))
    run = storing.new(Run, key=key, started_by=started_by, requested_by=requested_by, barred=barred, labels=labels)
    # Without files it is one statement. In a caller's transaction, a key that is taken must not spoil that.
    is_whole = not beginning.files and transaction.get_autocommit()
    try:
        with nullcontext() if is_whole else transaction.atomic():
            return create(run, beginning), True
    except IntegrityError:
        existing = Run.objects.filter(workflow=workflow.name, key=key).first() if key else None
        if existing is None:
            raise
        return existing, False


def _refuse_sensitive_names(beginning: Beginning, key: str | None, labels: Mapping[str, str]) -> None:
    """Masking would change what they name. A short value may well be there by chance, so that is let through."""
    mask = masks.Mask(each for each in beginning.marked if len(quoting.fold(str(each.value))) >= quoting.DISTINCTIVE)
    for name, given in (("key", key), ("labels", labels)):
        if quoted := mask.within(given):
            raise InvalidInput({name: f"This is stored in the clear, and quotes the sensitive field {quoted[0].field}"})


def create(run: Run, beginning: Beginning, *, actor: str | None = None) -> Run:
    """Store a new run and its first event, in the caller's transaction."""
    with traces.starting(run, beginning.workflow) as span:
        run.trace = span.traceparent
        return _store(run, beginning, actor)


def _store(run: Run, beginning: Beginning, actor: str | None) -> Run:
    name, now = beginning.workflow, clock.now()
    run.workflow, run.version, run.step = name, beginning.version, beginning.step
    run.title = beginning.title or (f"{name} {run.key}" if run.key else name)
    run.rolls_back_id = beginning.rolls_back
    run.created_at = run.updated_at = now
    run.ring_at = now + doorbell.PATIENCE if run.status == Status.READY else None
    run.keyring = keys.new_keyring(run.id)
    run.mark(beginning.marked)
    data = {"version": run.version, "key": run.key, "requested_by": run.requested_by or None, "labels": run.labels}
    if beginning.entry:
        run.entry_box = run.cipher.write(beginning.entry, "entry")
        data["entry"] = beginning.entry

    t = Transition(run, now, is_locked=True)
    t.stage_state(beginning.state)
    t.append("run.started", actor=actor or run.started_by, about=name, ref=run.parent_id, data=data)
    t.save()
    attachments.store(run.keyring, beginning.files)
    transaction.on_commit(lambda: doorbell.ring(run.id, run.workflow))
    return run


def on_behalf_of(original: Run, actor: str) -> Run:
    """An unsaved fork or rollback. It stays the first starter's, or the actor could read a state that was closed."""
    barred = list(dict.fromkeys([*original.barred, actor]))
    return Run(
        started_by=original.started_by, requested_by=original.requested_by, barred=barred, labels=original.labels
    )


def read_labels(written: Sequence[str]) -> dict[str, str]:
    """As a person types them: each is `name=value`."""
    labels: dict[str, str] = {}
    for each in written:
        name, _, value = map(str.strip, each.partition("="))
        if not (name and value):
            raise InvalidInput({"labels": f"Write a name and a value, as in customer=acme, not {each!r}"})
        if labels.setdefault(name, value) != value:
            raise InvalidInput({"labels": f"{name!r} is given two values"})
    check_names(None, None, labels)
    return labels


def check_names(key: str | None, requested_by: str | None, labels: Mapping[str, str]) -> None:
    """These are searchable columns, so what PostgreSQL cannot hold is refused rather than altered."""
    if key == "":
        raise InvalidInput({"key": "A key cannot be empty"})
    if len(labels) > MAX_LABELS:
        raise InvalidInput({"labels": f"A run can have up to {MAX_LABELS} labels"})
    named = [("key", key or ""), ("requested_by", requested_by or "")]
    for name, text in named + [("labels", each) for pair in labels.items() for each in pair]:
        if not isinstance(text, str) or len(text) > MAX_NAME or not fits_column(text):
            raise InvalidInput({name: f"Must be text of up to {MAX_NAME} characters, with no NUL"})
