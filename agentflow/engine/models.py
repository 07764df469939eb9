"""The three layers of state: execution (Run, Signal), world (Effect, OnceKey) and context (Message). And costs."""

import uuid
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.db import connection, models
from django.db.models import Q
from django.urls import reverse

from agentflow.engine.statuses import FINISHED, EffectStatus, Status
from approvals.models import Obligation
from audit import states
from audit.cipher import Erased
from audit.masks import Marked, Mask
from audit.models import Event, Keyring, Subject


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


class Run(Subject):
    subject_kind = "run"
    state_columns = ("state_box", "state_seq")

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
    limited_by = models.TextField(blank=True, db_default="", help_text="The action whose line it is in, or just left.")
    is_urgent = models.BooleanField(default=False, db_default=False, help_text="A person has just let it go on.")
    trace = models.TextField(blank=True, db_default="", help_text="The W3C traceparent of whatever started it.")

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
            models.CheckConstraint(
                name="run_leased_while_running", condition=Q(status="running") ^ Q(lease_until__isnull=True)
            ),
            models.CheckConstraint(name="run_erased_once_over", condition=Q(erased_at=None) | Q(status__in=FINISHED)),
            models.CheckConstraint(name="run_rung_while_ready", condition=Q(status="ready") ^ Q(ring_at__isnull=True)),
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
        with connection.cursor() as cursor:
            sql = "SELECT id, marked_box FROM engine_run WHERE id = ANY(%s::uuid[]) AND marked_box IS NOT NULL"
            cursor.execute(sql, [list(keyrings)])
            return {run_id: _read_marked(keyrings[run_id], box) for run_id, box in cursor.fetchall()}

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
        stored, rebuilt = self.read_state(), states.state_at(self, self.changed_seq)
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


class Effect(models.Model):
    """The record of making one call. It is committed before each attempt and after it."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    run = models.ForeignKey(Run, on_delete=models.PROTECT, related_name="effects", db_index=False)
    ordinal = models.IntegerField()
    step = models.TextField()
    action = models.TextField()
    action_version = models.IntegerField()
    read_only = models.BooleanField()
    metered = models.BooleanField(default=False, db_default=False)
    arguments_box = models.BinaryField()
    once = models.BinaryField(null=True, help_text="The fingerprint of its business key.")
    approval = models.ForeignKey(Obligation, null=True, on_delete=models.PROTECT, related_name="+", db_index=False)
    doubt = models.ForeignKey(Obligation, null=True, on_delete=models.PROTECT, related_name="+", db_index=False)
    undoes = models.ForeignKey("self", null=True, on_delete=models.PROTECT, related_name="+", db_index=False)

    status = models.TextField(choices=EffectStatus, default=EffectStatus.INTENDED)
    attempts = models.IntegerField(default=0)
    unmade = models.IntegerField(default=0, db_default=0, help_text="Attempts that a stalled worker did not make.")
    in_flight = models.BooleanField(default=False, help_text="An attempt has started, and nothing is known of its end.")
    uncertain = models.BooleanField(default=False, help_text="Some attempt ended with an unknown outcome.")
    reconciling = models.BooleanField(default=False, help_text="The world is being asked whether it happened.")
    decision_box = models.BinaryField(null=True)
    outcome_box = models.BinaryField(null=True, help_text="The result, or the cause and message of the last error.")

    created_at = models.DateTimeField()
    started_at = models.DateTimeField(null=True)
    lands_by = models.DateTimeField(null=True, help_text="When the last attempt's timeout ends.")
    finished_at = models.DateTimeField(null=True)

    was_limited = False
    """Not stored: this process has started an attempt at it under a limit."""

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["run", "ordinal"], name="effect_place"),
            models.CheckConstraint(name="effect_status", condition=Q(status__in=EffectStatus.values)),
            models.CheckConstraint(
                name="uncertain_effect_fails_only_by_a_person",
                condition=~Q(uncertain=True, doubt__isnull=True, status__in=["intended", "failed", "dropped"]),
            ),
        ]

    @property
    def key(self) -> str:
        """The idempotency key. It never depends on the arguments, nor on anything that a model made up."""
        return f"{self.run_id}-{self.ordinal}"

    def place(self, what: str) -> str:
        return f"{what} of effect {self.ordinal}"

    @cached_property
    def encoded_arguments(self) -> bytes:
        return self.run.cipher.decrypt(self.arguments_box, self.place("arguments"))

    @property
    def decision(self) -> dict[str, Any] | None:
        decision: dict[str, Any] | None = self.run.cipher.read(self.decision_box, self.place("decision"))
        return decision

    @property
    def outcome(self) -> dict[str, Any]:
        return self.run.cipher.read(self.outcome_box, self.place("outcome")) or {}


class OnceKey(models.Model):
    """A business key, held by the one effect that may use it. It is let go only if that effect surely never ran."""

    fingerprint = models.BinaryField(primary_key=True)
    effect = models.ForeignKey(Effect, on_delete=models.PROTECT, related_name="+", db_index=False)

    class Meta:
        default_permissions = ()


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


class CostOutcome(models.TextChoices):
    DONE = "done"
    FAILED = "failed"
    CUT_OFF = "cut_off"
    LOST = "lost"
    LATE = "late"


class Cost(models.Model):
    """A line of the ledger: one request to a model, or one cost that an action reported. NULL is unknown."""

    run = models.ForeignKey(Run, on_delete=models.PROTECT, related_name="costs")
    effect = models.ForeignKey(Effect, on_delete=models.PROTECT, related_name="+", db_index=False)
    action = models.TextField()
    attempt = models.IntegerField()
    seq = models.IntegerField(help_text="The event that holds a copy.")
    at = models.DateTimeField(db_index=True)
    outcome = models.TextField(choices=CostOutcome)
    model = models.TextField(blank=True)
    prompt_version = models.TextField(blank=True)
    input_tokens = models.BigIntegerField(null=True)
    output_tokens = models.BigIntegerField(null=True)
    cache_read_tokens = models.BigIntegerField(null=True)
    cache_write_tokens = models.BigIntegerField(null=True)
    latency_ms = models.IntegerField(null=True)
    usd = models.DecimalField(max_digits=28, decimal_places=12, null=True)
    tallies = ArrayField(models.TextField(), help_text="The names of those that it counts towards.")

    class Meta:
        default_permissions = ()


class BudgetRequest(models.Model):
    """A request to spend more. Limits are decimals as text, by what they limit."""

    obligation = models.OneToOneField(
        Obligation, primary_key=True, on_delete=models.PROTECT, related_name="budget_request"
    )
    before = models.JSONField()
    offered = models.JSONField()

    class Meta:
        default_permissions = ()

    @property
    def limits(self) -> dict[str, str]:
        limits: dict[str, str] = self.offered if self.obligation.status == "approved" else self.before
        return limits


class Tally(models.Model):
    """What has been spent under one budget. A trigger on the ledger keeps it, so that a check sums nothing."""

    name = models.TextField(primary_key=True)
    usd = models.DecimalField(max_digits=40, decimal_places=12, default=0)
    tokens = models.BigIntegerField(default=0)
    most_usd = models.DecimalField(max_digits=28, decimal_places=12, null=True, help_text="Of any one call.")
    most_tokens = models.BigIntegerField(null=True)
    unpriced = models.IntegerField(default=0, help_text="Calls that were answered, at an unknown price.")
    unmeasured = models.IntegerField(default=0, help_text="Calls that were answered, in an unknown number of tokens.")
    unanswered = models.IntegerField(default=0, help_text="Calls that got no answer, and may have been billed.")
    request = models.ForeignKey(BudgetRequest, null=True, on_delete=models.PROTECT, related_name="+", db_index=False)

    class Meta:
        default_permissions = ()


class Credential(Subject):
    """A stored secret for actions. Removing it destroys the value and keeps the row, since it has a trail."""

    subject_kind = "credential"

    name = models.TextField(unique=True)
    value_box = models.BinaryField(null=True)
    changed_at = models.DateTimeField(null=True)
    changed_by = models.TextField(blank=True)

    class Meta:
        default_permissions = ()
        permissions = [("manage_credentials", "Can store and remove credentials, and never read one")]

    def get_absolute_url(self) -> str:
        return reverse("credentials")

    @property
    def place(self) -> str:
        return f"credential {self.name}"


class Process(models.Model):
    """A worker or a scheduler, as of its last heartbeat."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    role = models.TextField()
    name = models.TextField()
    workflows = ArrayField(models.TextField(), default=list)
    actions = ArrayField(models.TextField(), default=list)
    busy = models.IntegerField(default=0)
    threads = models.IntegerField(default=0)
    # Under its own name, the column would shadow a run's in `statements.CLAIMABLE`, in earlier releases too.
    version = models.TextField(blank=True, db_default="", db_column="agentflow_version", help_text="Of agentflow.")
    release = models.TextField(blank=True, db_default="", help_text="AGENTFLOW_RELEASE.")
    queues = ArrayField(models.TextField(), default=list, db_default=[], help_text="Those it serves; none means all.")
    witness = models.TextField(blank=True, db_default="", help_text="Equal for processes that share a witness folder.")
    started_at = models.DateTimeField()
    seen_at = models.DateTimeField()
    hearing = models.BooleanField(default=False, help_text="A message from the queue has reached it lately.")

    class Meta:
        default_permissions = ()


class Stop(models.Model):
    """One use of the stop switch. With neither a workflow nor an action, it covers everything."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    workflow = models.TextField(blank=True)
    action = models.TextField(blank=True)
    reason = models.TextField(blank=True)
    is_for_restore = models.BooleanField(default=False)
    placed_by = models.TextField()
    placed_at = models.DateTimeField()
    lifted_by = models.TextField(blank=True)
    lifted_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()
        permissions = [
            ("stop_calls", "Can turn the stop switch on and off"),
            ("settle_restores", "Can settle what a restored database has forgotten, and let calls start again"),
        ]
        constraints = [
            models.CheckConstraint(name="stop_covers_one_thing", condition=Q(workflow="") | Q(action="")),
            models.UniqueConstraint(
                fields=["workflow", "action", "is_for_restore"], name="stop_in_force", condition=Q(lifted_at=None)
            ),
        ]

    @property
    def covers(self) -> str:
        if self.action:
            return f"the action {self.action}"
        return f"the workflow {self.workflow}" if self.workflow else "everything"


class ForgottenCall(models.Model):
    """A writing call that the witness saw start, and that a restored database knows nothing of."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    stop = models.ForeignKey(Stop, on_delete=models.PROTECT, related_name="forgotten")
    marks = ArrayField(models.TextField(), help_text="One for each of the witness's notes of an attempt.")
    run_id = models.UUIDField(help_text="The run may be forgotten too.")
    effect_id = models.UUIDField()
    ordinal = models.IntegerField()
    workflow = models.TextField()
    action = models.TextField()
    action_version = models.IntegerField()
    call = models.TextField(db_index=True, help_text="The fingerprint of its action and arguments.")
    place = models.TextField(db_index=True, help_text="The fingerprint of its action, and of what its run stands for.")
    once = models.BinaryField(null=True, db_index=True)
    started_at = models.DateTimeField()
    word = models.TextField(blank=True, help_text="What its worker told the witness: `done`, `nothing`, or no word.")

    happened = models.BooleanField(null=True)
    settled_by = models.TextField(blank=True)
    settled_at = models.DateTimeField(null=True)
    taken_by = models.ForeignKey(Effect, null=True, on_delete=models.PROTECT, related_name="+")

    class Meta:
        default_permissions = ()

    @property
    def key(self) -> str:
        return f"{self.run_id}-{self.ordinal}"


class StoredLimit(models.Model):
    """The limit on one workflow or action. Whoever would pass it locks this row, after any other lock."""

    kind = models.TextField()
    name = models.TextField()
    declared = models.JSONField(default=dict, help_text="The code's, as a worker last saw it. Schedulers load no code.")
    chosen = models.JSONField(null=True, help_text="An operator's, which takes its place.")
    chosen_by = models.TextField(blank=True)

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["kind", "name"], name="limit_place")]


class Passage(models.Model):
    """One start under a limit's rate, kept for as long as it counts."""

    limit = models.ForeignKey(StoredLimit, on_delete=models.CASCADE, related_name="passages", db_index=False)
    at = models.DateTimeField()

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["limit", "at"], name="passage_by_time")]
