import uuid

import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True
    replaces = [("schedules", "0001_initial")]

    dependencies = [
        ("audit", "0001_tables"),
    ]

    operations = [
        migrations.CreateModel(
            name="Schedule",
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
                ("name", models.TextField()),
                ("workflow", models.TextField()),
                ("version", models.IntegerField(help_text="The one that its input was checked against.")),
                ("cron", models.TextField()),
                ("zone", models.TextField()),
                ("overlaps", models.BooleanField(help_text="Whether a run starts while an earlier one is unfinished.")),
                (
                    "catches_up",
                    models.BooleanField(help_text="Whether the latest time that an outage missed is started late."),
                ),
                ("input_box", models.BinaryField(null=True)),
                ("input_by", models.TextField(help_text="Who gave the input, and so may read it.")),
                (
                    "requested_by",
                    models.TextField(help_text="Who last made, changed or resumed it. It runs on their right."),
                ),
                (
                    "barred",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(),
                        help_text="All who ever did. They may not decide its runs' approvals.",
                        size=None,
                    ),
                ),
                ("revision", models.IntegerField(default=1)),
                ("next_at", models.DateTimeField(null=True)),
                (
                    "reached",
                    models.DateTimeField(
                        help_text="No moment up to this one is due again, even if the clock is set back."
                    ),
                ),
                ("paused_by", models.TextField(blank=True)),
                ("mishap", models.TextField(blank=True, help_text="What went amiss the last time that it was due.")),
                ("removed_at", models.DateTimeField(null=True)),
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
                    models.UniqueConstraint(
                        condition=models.Q(("removed_at", None)), fields=("name",), name="schedule_name"
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            ("next_at", None), models.Q(("paused_by", ""), ("removed_at", None)), _connector="OR"
                        ),
                        name="schedule_due_only_while_on",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("removed_at", None), ("input_box", None), _connector="XOR"),
                        name="schedule_has_input_until_removed",
                    ),
                ],
            },
        ),
    ]
