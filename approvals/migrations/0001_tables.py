import uuid

import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True
    replaces = [
        ("approvals", "0001_initial"),
        ("approvals", "0002_guards"),
        ("approvals", "0003_kinds_for_operators"),
        ("approvals", "0004_review_desk"),
        ("approvals", "0005_inbox"),
        ("approvals", "0006_bulk_and_kept_uploads"),
        ("approvals", "0007_seats_and_moves"),
    ]

    dependencies = [
        ("audit", "0001_tables"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="KeptUpload",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "holder",
                    models.TextField(db_index=True, help_text="The account's id, or for an outsider, the question's."),
                ),
                ("size", models.IntegerField()),
                ("kept_at", models.DateTimeField()),
                ("name_box", models.BinaryField()),
                ("content_box", models.BinaryField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Obligation",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("seq", models.IntegerField(default=0)),
                (
                    "head",
                    models.BinaryField(
                        default=b"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
                    ),
                ),
                ("title", models.TextField()),
                (
                    "kind",
                    models.TextField(
                        choices=[
                            ("approval", "Approval"),
                            ("question", "Question"),
                            ("in_doubt", "In doubt"),
                            ("undo_failed", "Undo failed"),
                            ("repeat", "Repeat"),
                        ]
                    ),
                ),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("pending", "Pending"),
                            ("approved", "Approved"),
                            ("rejected", "Rejected"),
                            ("returned", "Returned"),
                            ("answered", "Answered"),
                            ("expired", "Expired"),
                            ("withdrawn", "Withdrawn"),
                        ],
                        default="pending",
                    ),
                ),
                ("owner_kind", models.TextField(blank=True)),
                ("owner_id", models.UUIDField(db_index=True, null=True)),
                ("asked_by", models.TextField(help_text="The workflow or the agent.")),
                ("started_by", models.TextField(help_text="The account whose work this is.")),
                ("action", models.TextField(blank=True)),
                (
                    "labels",
                    models.JSONField(db_default={}, default=dict, help_text="Only if it has no owner to carry them."),
                ),
                ("stage", models.SmallIntegerField(default=0, help_text="The index of the stage that it waits at.")),
                (
                    "reviewers",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(),
                        help_text="The groups whose members may decide it now.",
                        size=None,
                    ),
                ),
                (
                    "audience",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(),
                        default=list,
                        help_text="Every group that it has been before.",
                        size=None,
                    ),
                ),
                (
                    "counted",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(),
                        default=list,
                        help_text="Who has approved this revision, or for whom.",
                        size=None,
                    ),
                ),
                ("assignee", models.TextField(blank=True, help_text="Who has claimed it, or been handed it.")),
                (
                    "barred",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(),
                        help_text="Who asked, started it, or stands behind the agent.",
                        size=None,
                    ),
                ),
                ("quorum", models.SmallIntegerField(default=1, help_text="Of the stage that it waits at.")),
                ("has_alert", models.BooleanField(default=False)),
                ("allows_bulk", models.BooleanField(db_default=True, default=True)),
                ("warnings", models.IntegerField(default=0, help_text="Checks that did not pass.")),
                ("revision", models.IntegerField(default=1)),
                ("digest", models.TextField(help_text="SHA-256 of the encoded request, which holds a salt.")),
                ("request_box", models.BinaryField()),
                ("created_at", models.DateTimeField()),
                ("deadline", models.DateTimeField(null=True)),
                ("settled_at", models.DateTimeField(null=True)),
                ("remind_at", models.DateTimeField(null=True)),
                ("escalate_at", models.DateTimeField(null=True)),
                ("is_escalated", models.BooleanField(default=False)),
                (
                    "is_undecidable",
                    models.BooleanField(default=False, help_text="Too few people are able to decide it."),
                ),
                (
                    "seats",
                    models.JSONField(
                        default=list, help_text="For each decision still needed, the groups that can give it."
                    ),
                ),
                (
                    "moves",
                    models.JSONField(
                        default=dict, help_text="By a stage's index, the group to which an admin has moved it."
                    ),
                ),
                (
                    "link_digest",
                    models.BinaryField(help_text="Of the token by which an outsider may answer.", null=True),
                ),
                ("link_until", models.DateTimeField(null=True)),
                (
                    "keyring",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="audit.keyring",
                    ),
                ),
            ],
            options={
                "permissions": [
                    ("review", "Can see and decide the approvals of their groups"),
                    ("settle_doubts", "Can see and settle effects in doubt"),
                    ("read_obligations", "Can read all obligations"),
                    ("act_as_agent", "Is an agent: can read its own obligations, and never decides"),
                ],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Decision",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.IntegerField()),
                ("digest", models.TextField()),
                ("actor", models.TextField()),
                ("on_behalf_of", models.TextField(blank=True, help_text="Whose delegate the actor was.")),
                (
                    "rule",
                    models.TextField(blank=True, help_text="The rule that decided, with the version of the policy."),
                ),
                ("stage", models.SmallIntegerField(default=0, help_text="The index of the stage at which it counts.")),
                (
                    "choice",
                    models.TextField(
                        choices=[
                            ("approve", "Approve"),
                            ("reject", "Reject"),
                            ("return", "Return"),
                            ("answer", "Answer"),
                        ]
                    ),
                ),
                ("at", models.DateTimeField()),
                ("words_box", models.BinaryField()),
                (
                    "account",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "obligation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="decisions",
                        to="approvals.obligation",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="SavedFilter",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("query", models.TextField()),
                (
                    "account",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Snooze",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("until", models.DateTimeField()),
                ("trail", models.UUIDField()),
                (
                    "seq",
                    models.IntegerField(
                        help_text="The trail's latest event at the time. A later one may end the snooze."
                    ),
                ),
                (
                    "account",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "obligation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="approvals.obligation"
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Delegation",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("seq", models.IntegerField(default=0)),
                (
                    "head",
                    models.BinaryField(
                        default=b"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
                    ),
                ),
                ("title", models.TextField()),
                ("starts_at", models.DateTimeField()),
                ("ends_at", models.DateTimeField()),
                (
                    "delegate",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "giver",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "keyring",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="audit.keyring",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("giver", models.F("delegate")), _negated=True), name="delegation_to_another"
                    )
                ],
            },
        ),
        migrations.AddIndex(
            model_name="obligation",
            index=models.Index(
                models.OrderBy(models.F("deadline"), nulls_first=True),
                models.F("id"),
                condition=models.Q(("status", "pending")),
                name="obligation_by_urgency",
            ),
        ),
        migrations.AddIndex(
            model_name="obligation",
            index=django.contrib.postgres.indexes.GinIndex(
                condition=models.Q(("status", "pending")), fields=["reviewers"], name="obligation_by_group"
            ),
        ),
        migrations.AddIndex(
            model_name="obligation",
            index=models.Index(fields=["created_at", "id"], name="obligation_by_age"),
        ),
        migrations.AddIndex(
            model_name="obligation",
            index=models.Index(fields=["action", "settled_at"], name="obligation_by_action"),
        ),
        migrations.AddIndex(
            model_name="obligation",
            index=models.Index(
                condition=models.Q(("status", "pending")), fields=["remind_at"], name="obligation_to_remind"
            ),
        ),
        migrations.AddIndex(
            model_name="obligation",
            index=models.Index(
                condition=models.Q(("status", "pending")), fields=["escalate_at"], name="obligation_to_escalate"
            ),
        ),
        migrations.AddIndex(
            model_name="obligation",
            index=models.Index(
                condition=models.Q(("link_digest__isnull", False)), fields=["link_digest"], name="obligation_by_link"
            ),
        ),
        migrations.AddConstraint(
            model_name="obligation",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("status__in", ["pending", "approved", "rejected", "returned", "answered", "expired", "withdrawn"])
                ),
                name="obligation_status",
            ),
        ),
        migrations.AddConstraint(
            model_name="obligation",
            constraint=models.CheckConstraint(
                condition=models.Q(("status", "pending"), ("settled_at__isnull", False), _connector="XOR"),
                name="obligation_settled_when_not_pending",
            ),
        ),
        migrations.AddConstraint(
            model_name="obligation",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("kind__in", ["in_doubt", "undo_failed", "repeat"]), ("deadline__isnull", False), _connector="XOR"
                ),
                name="only_operators_have_no_deadline",
            ),
        ),
        migrations.AddConstraint(
            model_name="decision",
            constraint=models.UniqueConstraint(
                fields=("obligation", "revision", "account", "choice"), name="one_vote_each"
            ),
        ),
        migrations.AddConstraint(
            model_name="savedfilter",
            constraint=models.UniqueConstraint(fields=("account", "name"), name="one_filter_by_each_name"),
        ),
        migrations.AddConstraint(
            model_name="snooze",
            constraint=models.UniqueConstraint(fields=("account", "obligation"), name="one_snooze_each"),
        ),
    ]
