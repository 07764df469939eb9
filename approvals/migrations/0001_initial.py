import uuid

import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("audit", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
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
                ("kind", models.TextField(choices=[("approval", "Approval"), ("in_doubt", "In doubt")])),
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
                ("reviewers", django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None)),
                (
                    "barred",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(),
                        help_text="Who asked, started it, or stands behind the agent.",
                        size=None,
                    ),
                ),
                ("quorum", models.SmallIntegerField(default=1)),
                ("has_alert", models.BooleanField(default=False)),
                ("warnings", models.IntegerField(default=0, help_text="Checks that did not pass.")),
                ("revision", models.IntegerField(default=1)),
                ("digest", models.TextField(help_text="SHA-256 of the encoded request, which holds a salt.")),
                ("request_box", models.BinaryField()),
                ("created_at", models.DateTimeField()),
                ("deadline", models.DateTimeField(null=True)),
                ("settled_at", models.DateTimeField(null=True)),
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
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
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
                condition=models.Q(("kind", "in_doubt"), ("deadline__isnull", False), _connector="XOR"),
                name="only_doubt_has_no_deadline",
            ),
        ),
        migrations.AddConstraint(
            model_name="decision",
            constraint=models.UniqueConstraint(
                fields=("obligation", "revision", "account", "choice"), name="one_vote_each"
            ),
        ),
    ]
