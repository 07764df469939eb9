"""Execution: a run, what waits for it, and its context."""

import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import F, Q
from django.db.models.lookups import Exact, IsNull
from django.urls import reverse
from django.utils.functional import cached_property

from agentflow.engine.statuses import FINISHED, Status
from approvals.models import Obligation
from audit import states
from audit.database import repeating
from audit.encryption.cipher import Erased
from audit.models import Event, Keyring, Subject
from audit.sensitive.masks import Marked, Mask


class Stand(models.TextChoices):
    """Where a run stands in its last move. With none, its next piece of work is its step."""

    APPROVAL = "approval", "an approval"
    QUESTION = "question", "an answer"
    CALL = "call", "its call"
    ONCE = "once", "another run's call with the same key"
    EFFECT = "effect", "the outcome of a call that it may have to undo"
    OPERATOR = "operator", "an operator to say how to go on"
    DOUBT = "doubt", "a person to say whether its call happened"
    BUDGET = "budget", "a person to say whether it may spend more"
    STOPPED = "stopped", "the stop switch to be turned off"
    LIMIT = "limit", "its turn under a limit"
    TIMER = "timer", "a timer"
    SIGNAL = "signal", "a signal"
    CHILD = "child", "its child runs"
    JOIN = "join", "a worker to start or take up its child runs"


NEEDS_WORKER = ("", Stand.CALL, Stand.JOIN)


class Interrupt(models.TextChoices):
    PAUSE = "pause"
    CANCEL = "cancel"


def _only_while(status: str, column: str) -> Exact:
    """Not `^`, whose SQL is five times as long. PostgreSQL reads a check anew for every statement."""
    return Exact(Exact(F("status"), status), IsNull(F(column), False))


class Run(Subject):
    subject_kind = "run"
    state_columns = ("state_box", "state_seq")
    payloads_at_hand: Mapping[int, bytes] | None = None
    """Of some of its events, by `seq`, if they were read along with it."""

    workflow = models.TextField()
    version = models.IntegerField()
    key = models.TextField(null=True)  # noqa: DJ001 (NULLs are what lets many runs have no key)
    parent = models.ForeignKey("self", null=True, on_delete=models.PROTECT, related_name="children", db_index=False)
    ordinal = models.IntegerField(default=0, help_text="Its place among its parent's children, from 1.")
    generation = models.IntegerField(default=0, help_text="How many ancestors it has.")
    forked_from = models.ForeignKey("self", null=True, on_delete=models.PROTECT, related_name="forks", db_index=False)
    origin = models.ForeignKey(
        "self",
        null=True,
        on_delete=models.PROTECT,
        related_name="+",
        db_index=False,
        help_text="For a fork and its descendants, the first original: whose calls they must not repeat unasked.",
    )
    rolls_back = models.ForeignKey(
        "self", null=True, on_delete=models.PROTECT, related_name="rollbacks", db_index=False
    )
    started_by = models.TextField()
    requested_by = models.TextField(blank=True)
    barred = ArrayField(models.TextField(), help_text="Who may not decide this run's approvals.")
    labels = models.JSONField(default=dict)
    budgets = models.JSONField(default=list, db_default=[], help_text="Inherited, and its own as of its last call.")

    status = models.TextField(choices=Status, default=Status.READY)
    step = models.TextField()
    stand = models.TextField(choices=Stand, blank=True)
    move = models.JSONField(default=dict, help_text="The move under way: its ways on, and the rows that it made.")
    queue = models.JSONField(default=list, help_text="Further requests that the last move put before reviewers.")
    held = models.JSONField(default=dict, help_text="The call that was approved with conditions, until it is released.")
    entry_box = models.BinaryField(null=True, help_text="What the step is given: a result, a decision, an error.")
    ending_box = models.BinaryField(null=True, help_text="The note of a completed run, or the error of a failed one.")
    marked_box = models.BinaryField(null=True, help_text="Each sensitive value that it has held, with its field.")
    cause = models.TextField(blank=True)
    interrupt = models.TextField(choices=Interrupt, blank=True)
    interrupted_by = models.TextField(blank=True)

    # Writing a large state at every step would cost the square of a run's length. So while a run is running, the
    # row may hold an earlier state, and the events after `state_seq` hold the rest.
    state_box = models.BinaryField()
    state_seq = models.IntegerField(default=0)
    changed_seq = models.IntegerField(default=0)
    entered_seq = models.IntegerField(default=1, help_text="The event as of which the step finds its state.")
    patched_bytes = models.IntegerField(default=0)
    effect_count = models.IntegerField(default=0)
    message_count = models.IntegerField(default=0)
    child_count = models.IntegerField(default=0)
    step_count = models.IntegerField(default=0)
    idle_steps = models.IntegerField(default=0, help_text="In a row, that changed nothing and waited for nothing.")
    stale_calls = ArrayField(models.TextField(), default=list, help_text="Marks of those since the run last got on.")

    epoch = models.IntegerField(default=0, help_text="Rises whenever the run changes hands. Guards each commit.")
    attempts = models.IntegerField(default=0, help_text="Since the run last made progress.")
    lost_workers = models.IntegerField(default=0, help_text="In a row, with no step or attempt ending between.")
    lease_until = models.DateTimeField(null=True)
    not_before = models.DateTimeField(null=True, help_text="The end of a ready run's backoff.")
    ring_at = models.DateTimeField(null=True, help_text="When the scheduler rings for a ready run that nobody took.")
    wake_at = models.DateTimeField(null=True, help_text="The end of a sleep, or of a wait for a signal.")
    blocked_by = models.ForeignKey("Effect", null=True, on_delete=models.PROTECT, related_name="+", db_index=False)
    awaited_grant = models.ForeignKey(Obligation, null=True, on_delete=models.PROTECT, related_name="+", db_index=False)

    stopped_by = models.ForeignKey("Stop", null=True, on_delete=models.PROTECT, related_name="held", db_index=False)
    limited_by = models.TextField(
        blank=True, default="", db_default="", help_text="The action whose line it is in, or just left."
    )
    is_urgent = models.BooleanField(default=False, db_default=False, help_text="A person has just let it go on.")
    trace = models.TextField(blank=True, default="", db_default="", help_text="The W3C traceparent of its start.")

    created_at = models.DateTimeField()
    updated_at = models.DateTimeField()
    erased_at = models.DateTimeField(null=True, help_text="When its erasure was ordered. Nothing changes it after.")

    class Meta:
        default_permissions = ()
        permissions = [
            ("start_runs", "Can start runs, and read, signal and cancel their own"),
            ("operate_runs", "Can see the dashboard, and list, signal, pause, retry and cancel any run"),
            ("read_runs", "Can read all runs, with their state"),
            ("correct_runs", "Can correct the state of a paused or failed run"),
        ]
        constraints = [
            models.UniqueConstraint(fields=["key", "workflow"], name="run_key", condition=Q(key__isnull=False)),
            models.UniqueConstraint(fields=["parent", "ordinal"], name="run_place", condition=Q(parent__isnull=False)),
            models.CheckConstraint(name="run_status", condition=Q(status__in=Status.values)),
            models.CheckConstraint(name="run_leased_while_running", condition=_only_while("running", "lease_until")),
            models.CheckConstraint(name="run_erased_once_over", condition=Q(erased_at=None) | Q(status__in=FINISHED)),
            models.CheckConstraint(name="run_rung_while_ready", condition=_only_while("ready", "ring_at")),
        ]
        indexes = [
            models.Index(fields=["created_at", "id"], name="run_by_age"),
            models.Index(fields=["status", "created_at", "id"], name="run_by_status"),
            models.Index(fields=["started_by", "created_at", "id"], name="run_by_starter"),
            models.Index(
                fields=["parent", "ordinal"],
                name="run_incomplete_child",
                condition=Q(parent__isnull=False) & ~Q(status="completed"),
            ),
            models.Index(fields=["forked_from"], name="run_by_original", condition=Q(forked_from__isnull=False)),
            models.Index(fields=["origin"], name="run_by_origin", condition=Q(origin__isnull=False)),
            models.Index(fields=["rolls_back"], name="run_by_rolled_back", condition=Q(rolls_back__isnull=False)),
            models.Index(fields=["ring_at"], name="run_to_ring", condition=Q(ring_at__isnull=False)),
            models.Index(fields=["wake_at"], name="run_to_wake", condition=Q(wake_at__isnull=False)),
            models.Index(fields=["blocked_by"], name="run_blocked", condition=Q(blocked_by__isnull=False)),
            models.Index(
                fields=["limited_by", "status", "-is_urgent", "updated_at"],
                name="run_in_line",
                condition=~Q(limited_by=""),
            ),
            models.Index(
                fields=["workflow", "-is_urgent", "ring_at"], name="run_ready", condition=Q(ring_at__isnull=False)
            ),
            models.Index(fields=["stopped_by"], name="run_stopped", condition=Q(stopped_by__isnull=False)),
            models.Index(fields=["awaited_grant"], name="run_over_budget", condition=Q(awaited_grant__isnull=False)),
            models.Index(
                fields=["workflow", "created_at", "id"],
                name="run_retained",
                condition=Q(status__in=FINISHED, erased_at=None),
            ),
            models.Index(fields=["id"], name="run_cancelling_child", condition=Q(status="cancelled", stand="child")),
        ]

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.id])

    @property
    def is_finished(self) -> bool:
        return self.status in FINISHED

    def require_unerased(self) -> None:
        if self.erased_at:
            raise Erased("This run was erased.")

    def awaits(self, child: "Run") -> bool:
        """Whether the child belongs to the move under way."""
        first, last = self.move.get("children", (0, -1))
        return bool(first <= child.ordinal <= last) and not self.is_finished

    @property
    def entry(self) -> dict[str, Any]:
        return self.cipher.read(self.entry_box, "entry") or {}

    @property
    def ending(self) -> dict[str, Any]:
        return self.cipher.read(self.ending_box, "ending") or {}

    @cached_property
    def mask(self) -> Mask:
        return Mask(_read_marked(self.keyring, self.marked_box) if self.marked_box is not None else ())

    def mark(self, marked: Iterable[Marked]) -> None:
        known = len(self.mask)
        self.mask.extend(marked)
        if len(self.mask) > known:
            self.marked_box = self.cipher.write([list(each) for each in self.mask.marked], "marked")
            self.title = self.mask.text(self.title)

    @classmethod
    def read_marked(cls, keyrings: Mapping[uuid.UUID, Keyring]) -> dict[uuid.UUID, list[Marked]]:
        # By hand, since nearly every page asks.
        sql = "SELECT id, marked_box FROM engine_run WHERE id = ANY(%s::uuid[]) AND marked_box IS NOT NULL"
        return {run_id: _read_marked(keyrings[run_id], box) for run_id, box in repeating.fetch(sql, [list(keyrings)])}

    def stored_state(self) -> tuple[int, bytes]:
        return self.state_seq, self.cipher.decrypt(self.state_box, f"state {self.state_seq}")

    def catches_up_with(self, last_state: bytes) -> bool:
        try:
            return self.read_state().encoded == last_state
        except states.Diverged:
            return False

    def read_state(self) -> states.State:
        stored = states.State.decode(self.stored_state()[1])
        if self.changed_seq <= self.state_seq:
            return stored
        later = Event.objects.filter(trail=self.id, seq__range=(self.state_seq + 1, self.changed_seq)).order_by("seq")
        if not (changes := [change for event in later if (change := event.read(self.cipher).change)]):
            raise states.Diverged("The events that hold the newest state are missing.")
        return states.replay(stored.tree, changes)

    def state_as_found(self, entered_seq: int, upto: int) -> states.State:
        """The state on which a step runs again: without what the step did to it, and with what an admin has since."""
        found = states.state_at(self, entered_seq)
        if found is None:
            raise states.Diverged("The events that hold the state are missing.")
        tree = found.tree
        corrections = Event.objects.filter(trail=self.id, seq__range=(entered_seq + 1, upto), kind="state.corrected")
        for event in corrections.order_by("seq"):
            corrected = states.state_at(self, event.seq)
            assert corrected is not None
            tree = tree | {name: corrected.tree[name] for name in event.read(self.cipher).data["fields"]}
        return states.State.of(tree)

    def read_proven_state(self) -> states.State:
        """The stored state, once history is seen to rebuild the very same."""
        stored, rebuilt = self.read_state(), states.state_at(self, self.changed_seq, self.payloads_at_hand)
        if rebuilt is None or rebuilt.encoded != stored.encoded:
            raise states.Diverged("The stored state differs from the one that the run's history rebuilds.")
        return stored


def _read_marked(keyring: Keyring, box: bytes | memoryview) -> list[Marked]:
    return [] if keyring.is_erased else [Marked(*each) for each in keyring.cipher.read(box, "marked")]


class PlannedChild(models.Model):
    """A child run that waits for its turn. It becomes a run, and this row goes, when its parent has room."""

    parent = models.ForeignKey(Run, on_delete=models.PROTECT, related_name="planned", db_index=False)
    ordinal = models.IntegerField()
    beginning_box = models.BinaryField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["parent", "ordinal"], name="planned_child_place")]

    @property
    def place(self) -> str:
        return f"planned child {self.ordinal}"


class Signal(models.Model):
    """A signal that no step has consumed yet. Its payload is in the run's event `seq`."""

    run = models.ForeignKey(Run, on_delete=models.PROTECT, related_name="signals", db_index=False)
    seq = models.IntegerField()
    name = models.TextField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["run", "seq"], name="signal_place")]


class Message(models.Model):
    """One entry of a run's context, under the context key."""

    run = models.ForeignKey(Run, on_delete=models.PROTECT, related_name="messages", db_index=False)
    ordinal = models.IntegerField()
    content_box = models.BinaryField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["run", "ordinal"], name="message_place")]
