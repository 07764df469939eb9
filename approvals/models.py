"""Obligations, and the decisions that settle them."""

import copy
from collections.abc import Iterable
from typing import Any, Self
from uuid import UUID, uuid4

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.urls import reverse
from django.utils.functional import cached_property

from approvals import stages
from audit.access import ROLE_PREFIX
from audit.database import rows
from audit.encryption.cipher import Unreadable
from audit.models import Subject


class Kind(models.TextChoices):
    APPROVAL = "approval"
    QUESTION = "question"
    IN_DOUBT = "in_doubt", "In doubt"
    UNDO_FAILED = "undo_failed", "Undo failed"
    REPEAT = "repeat"


FOR_OPERATORS = (Kind.IN_DOUBT, Kind.UNDO_FAILED, Kind.REPEAT)
"""Each has no deadline, and three answers: it has happened, make the call, or go on without it."""

OF_THE_POLICY = "policy"
"""The `owner_kind` of a change to rules or groups, which admins decide, and to which no rule applies."""


class Status(models.TextChoices):
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"
    RETURNED = "returned"
    ANSWERED = "answered"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"

    @property
    def shown(self) -> str:
        """As pages say it. The labels are part of the stored schema."""
        return "Sent back" if self is Status.RETURNED else str(self.label)


class Choice(models.TextChoices):
    APPROVE = "approve"
    REJECT = "reject"
    RETURN = "return"
    ANSWER = "answer"


def in_words(groups: Iterable[str]) -> str:
    """A role is a group too, whose stored name is not for people."""
    return " or ".join(
        f"{name.removeprefix(ROLE_PREFIX)}s" if name.startswith(ROLE_PREFIX) else name for name in groups
    )


class Obligation(Subject):
    """Something that a person owes. One with an owner shares its owner's keys and writes to its owner's trail.

    What the reviewer sees is the encrypted request. The columns in the clear are copies, for lists and access.
    """

    subject_kind = "obligation"
    mishap = ""
    """What went amiss after it was approved. Set by `owners.note_mishaps`."""

    kind = models.TextField(choices=Kind)
    status = models.TextField(choices=Status, default=Status.PENDING)
    owner_kind = models.TextField(blank=True)
    owner_id = models.UUIDField(null=True, db_index=True)
    asked_by = models.TextField(help_text="The workflow or the agent.")
    started_by = models.TextField(help_text="The account whose work this is.")
    action = models.TextField(blank=True)
    labels = models.JSONField(default=dict, db_default={}, help_text="Only if it has no owner to carry them.")
    stage = models.SmallIntegerField(default=0, help_text="The index of the stage that it waits at.")
    reviewers = ArrayField(models.TextField(), help_text="The groups whose members may decide it now.")
    audience = ArrayField(models.TextField(), default=list, help_text="Every group that it has been before.")
    counted = ArrayField(models.TextField(), default=list, help_text="Who has approved this revision, or for whom.")
    assignee = models.TextField(blank=True, help_text="Who has claimed it, or been handed it.")
    barred = ArrayField(models.TextField(), help_text="Who asked, started it, or stands behind the agent.")
    quorum = models.SmallIntegerField(default=1, help_text="Of the stage that it waits at.")
    has_alert = models.BooleanField(default=False)
    allows_bulk = models.BooleanField(default=True, db_default=True)
    warnings = models.IntegerField(default=0, help_text="Checks that did not pass.")
    revision = models.IntegerField(default=1)
    digest = models.TextField(help_text="SHA-256 of the encoded request, which holds a salt.")
    request_box = models.BinaryField()
    created_at = models.DateTimeField()
    deadline = models.DateTimeField(null=True)
    settled_at = models.DateTimeField(null=True)
    remind_at = models.DateTimeField(null=True)
    escalate_at = models.DateTimeField(null=True)
    is_escalated = models.BooleanField(default=False)
    is_undecidable = models.BooleanField(default=False, help_text="Too few people are able to decide it.")
    seats = models.JSONField(default=list, help_text="For each decision still needed, the groups that can give it.")
    moves = models.JSONField(default=dict, help_text="By a stage's index, the group to which an admin has moved it.")
    link_digest = models.BinaryField(null=True, help_text="Of the token by which an outsider may answer.")
    link_until = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()
        permissions = [
            ("review", "Can see and decide the approvals of their groups"),
            ("settle_doubts", "Can see and settle effects in doubt"),
            ("read_obligations", "Can read all obligations"),
            ("act_as_agent", "Is an agent: can read its own obligations, and never decides"),
        ]
        constraints = [
            models.CheckConstraint(name="obligation_status", condition=models.Q(status__in=Status.values)),
            models.CheckConstraint(
                name="obligation_settled_when_not_pending",
                condition=models.Q(status="pending") ^ models.Q(settled_at__isnull=False),
            ),
            models.CheckConstraint(
                name="only_operators_have_no_deadline",
                condition=models.Q(kind__in=[kind.value for kind in FOR_OPERATORS]) ^ models.Q(deadline__isnull=False),
            ),
        ]
        indexes = [
            models.Index(
                models.F("deadline").asc(nulls_first=True),
                "id",
                name="obligation_by_urgency",
                condition=models.Q(status="pending"),
            ),
            GinIndex(fields=["reviewers"], name="obligation_by_group", condition=models.Q(status="pending")),
            models.Index(fields=["created_at", "id"], name="obligation_by_age"),
            models.Index(fields=["action", "settled_at"], name="obligation_by_action"),
            models.Index(fields=["remind_at"], name="obligation_to_remind", condition=models.Q(status="pending")),
            models.Index(fields=["escalate_at"], name="obligation_to_escalate", condition=models.Q(status="pending")),
            models.Index(
                fields=["link_digest"], name="obligation_by_link", condition=models.Q(link_digest__isnull=False)
            ),
        ]

    def get_absolute_url(self) -> str:
        return reverse("obligation", args=[self.id])

    @property
    def trail_id(self) -> UUID:
        return self.owner_id or self.id

    @property
    def is_pending(self) -> bool:
        return self.status == Status.PENDING

    @property
    def is_for_operators(self) -> bool:
        return self.kind in FOR_OPERATORS

    @property
    def addressees(self) -> str:
        """Those who may decide it now, in words."""
        return in_words(self.reviewers) or "operators"

    @property
    def request_place(self) -> str:
        return f"request {self.id} {self.revision}"

    @cached_property
    def request(self) -> dict[str, Any]:
        request: dict[str, Any] = self.cipher.read(self.request_box, self.request_place)
        return request

    @property
    def stages(self) -> list[stages.Stage]:
        return stages.of(self.request)

    def unclaimed(self) -> Self:
        """A copy, by which to judge who could decide it were it not for anyone's claim."""
        twin = copy.copy(self)
        twin.assignee = ""
        return twin

    def groups_at(self, index: int) -> list[str]:
        """Who may decide at this stage. No move or escalation touches one that a rule or the action requires."""
        stage, moved_to = self.stages[index], self.moves.get(str(index))
        return self.widened(index, [moved_to] if moved_to and not stage.get("why") else list(stage["reviewers"]))

    def widened(self, index: int, groups: list[str]) -> list[str]:
        """With those to whom it has been escalated."""
        if not self.is_escalated or self.stages[index].get("why"):
            return groups
        return list(dict.fromkeys([*groups, *self.request["escalate_to"]]))

    @cached_property
    def current_decisions(self) -> list["Decision"]:
        found = rows.where(Decision, "obligation_id = %s AND revision = %s ORDER BY id", self.id, self.revision)
        for each in found:
            each.obligation = self
        return found


class Decision(models.Model):
    """One person's, or one rule's, answer to one revision. A trigger refuses to change or delete it."""

    obligation = models.ForeignKey(Obligation, on_delete=models.PROTECT, related_name="decisions", db_index=False)
    revision = models.IntegerField()
    digest = models.TextField()
    account = models.ForeignKey(settings.AUTH_USER_MODEL, null=True, on_delete=models.PROTECT, related_name="+")
    actor = models.TextField()
    on_behalf_of = models.TextField(blank=True, help_text="Whose delegate the actor was.")
    rule = models.TextField(blank=True, help_text="The rule that decided, with the version of the policy.")
    stage = models.SmallIntegerField(default=0, help_text="The index of the stage at which it counts.")
    choice = models.TextField(choices=Choice)
    at = models.DateTimeField()
    words_box = models.BinaryField()

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["obligation", "revision", "account", "choice"], name="one_vote_each")
        ]

    @property
    def words_place(self) -> str:
        """Names the whole vote, so that nobody without the key can make one up or turn one into another."""
        place = f"decision {self.obligation_id} {self.digest} {self.account_id} {self.choice}"
        further = (self.stage, self.on_behalf_of, self.rule)
        return f"{place} {further!r}" if any(further) else place

    @property
    def people(self) -> list[str]:
        """A delegate's approval spends the say of both."""
        return [name for name in (self.actor, self.on_behalf_of) if name]

    @property
    def conditions(self) -> list[str]:
        conditions: list[str] = self.words.get("conditions", [])
        return conditions

    @cached_property
    def words(self) -> dict[str, Any]:
        """`comment`, `answer` and `conditions`."""
        words: dict[str, Any] = self.obligation.cipher.read(self.words_box, self.words_place)
        # The place names only the account, and pages and exports go by the name.
        if words.get("actor", self.actor) != self.actor:
            raise Unreadable("A stored decision names another person than the one who made it.")
        return words


class Delegation(Subject):
    """One reviewer standing in for another, for a time. It is not passed on further."""

    subject_kind = "delegation"

    giver = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.PROTECT, related_name="+")
    delegate = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.PROTECT, related_name="+")
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField()

    class Meta:
        default_permissions = ()
        constraints = [
            models.CheckConstraint(name="delegation_to_another", condition=~models.Q(giver=models.F("delegate")))
        ]

    def get_absolute_url(self) -> str:
        return reverse("event", args=[self.id, 1])


class Snooze(models.Model):
    """One person's wish not to see a request for a while. Nobody else is told of it."""

    account = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="+", db_index=False)
    obligation = models.ForeignKey(Obligation, on_delete=models.CASCADE, related_name="+")
    until = models.DateTimeField()
    trail = models.UUIDField()
    seq = models.IntegerField(help_text="The trail's latest event at the time. A later one may end the snooze.")

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["account", "obligation"], name="one_snooze_each")]


class KeptUpload(models.Model):
    """A file of a form that had a mistake. Its key is on the page that shows the form again, and nowhere else."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    holder = models.TextField(db_index=True, help_text="The account's id, or for an outsider, the question's.")
    size = models.IntegerField()
    kept_at = models.DateTimeField()
    name_box = models.BinaryField()
    content_box = models.BinaryField()

    class Meta:
        default_permissions = ()


class SavedFilter(models.Model):
    """One person's name for a view of their inbox."""

    account = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="+", db_index=False)
    name = models.TextField()
    query = models.TextField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["account", "name"], name="one_filter_by_each_name")]
