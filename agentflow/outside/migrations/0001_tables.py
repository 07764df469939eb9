import uuid

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True
    replaces = [("outside", "0001_initial")]

    dependencies = [
        ("approvals", "0001_tables"),
        ("audit", "0001_tables"),
    ]

    operations = [
        migrations.CreateModel(
            name="CallLog",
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
                ("asked_by", models.TextField()),
                ("created_at", models.DateTimeField()),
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
                "indexes": [models.Index(fields=["asked_by", "created_at"], name="log_by_agent")],
            },
        ),
        migrations.CreateModel(
            name="OutsideCall",
            fields=[
                (
                    "obligation",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="call",
                        serialize=False,
                        to="approvals.obligation",
                    ),
                ),
                (
                    "key",
                    models.BinaryField(help_text="The fingerprint of the agent and its key.", null=True, unique=True),
                ),
                ("is_key_reusable", models.BooleanField(default=False)),
                (
                    "asked",
                    models.BinaryField(
                        db_index=True, help_text="The fingerprint of the agent and the call as it was asked."
                    ),
                ),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("intended", "Intended"),
                            ("started", "Started"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("in_doubt", "In doubt"),
                            ("dropped", "Never ran"),
                            ("undone", "Undone"),
                        ],
                        default="intended",
                    ),
                ),
                ("redeemed_at", models.DateTimeField(null=True)),
                ("report_by", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                ("is_reported", models.BooleanField(default=False, help_text="The outcome is the agent's own word.")),
                ("outcome_box", models.BinaryField(null=True)),
                (
                    "doubt",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="approvals.obligation",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    models.Index(condition=models.Q(("status", "started")), fields=["report_by"], name="call_to_report")
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            ("status__in", ["intended", "dropped"]), ("redeemed_at__isnull", False), _connector="XOR"
                        ),
                        name="outside_call_is_made_only_once_redeemed",
                    )
                ],
            },
        ),
    ]
