import uuid

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True
    replaces = [("privacy", "0001_initial"), ("privacy", "0002_call_logs")]

    dependencies = [
        ("audit", "0001_tables"),
    ]

    operations = [
        migrations.CreateModel(
            name="Tag",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("run", models.UUIDField(db_index=True)),
                ("fingerprint", models.BinaryField(db_index=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Erasure",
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
                    "fingerprint",
                    models.BinaryField(db_index=True, help_text="Of the label that it is about, if any.", null=True),
                ),
                ("ordered_by", models.TextField()),
                ("ordered_at", models.DateTimeField()),
                ("code", models.TextField(db_index=True, help_text="Of the preview that was confirmed.")),
                (
                    "is_noted",
                    models.BooleanField(default=False, help_text="In the witness. Until then, no key is destroyed."),
                ),
                ("finished_at", models.DateTimeField(null=True)),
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
                "permissions": [("erase", "Can erase, and set retention periods and legal holds")],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Hold",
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
                    "fingerprint",
                    models.BinaryField(db_index=True, help_text="Of the label that it is about, if any.", null=True),
                ),
                ("subject", models.UUIDField(db_index=True, null=True)),
                ("placed_by", models.TextField()),
                ("placed_at", models.DateTimeField()),
                ("lifted_at", models.DateTimeField(null=True)),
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
            },
        ),
        migrations.CreateModel(
            name="Periods",
            fields=[
                ("workflow", models.TextField(primary_key=True, serialize=False)),
                ("keep_days", models.PositiveIntegerField(null=True)),
                ("transcript_days", models.PositiveIntegerField(null=True)),
                ("minimum_days", models.PositiveIntegerField(null=True)),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("keep_days__gte", models.F("minimum_days"))), name="kept_for_the_minimum"
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("keep_days__gte", models.F("transcript_days"))), name="transcripts_go_first"
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Target",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "part",
                    models.TextField(
                        choices=[
                            ("run", "Run"),
                            ("transcript", "Transcript"),
                            ("obligation", "Obligation"),
                            ("memories", "Memories"),
                            ("hold", "Hold"),
                            ("log", "Log"),
                        ]
                    ),
                ),
                ("subject", models.UUIDField(db_index=True, help_text="For a transcript or memories, the run.")),
                (
                    "progress",
                    models.TextField(
                        choices=[
                            ("stopping", "A restore brought it back to life, and it has yet to stop"),
                            ("due", "Due"),
                            ("done", "Done"),
                        ],
                        default="due",
                    ),
                ),
                (
                    "erasure",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="targets", to="privacy.erasure"
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddIndex(
            model_name="erasure",
            index=models.Index(fields=["ordered_at", "id"], name="erasure_by_age"),
        ),
        migrations.AddIndex(
            model_name="erasure",
            index=models.Index(
                condition=models.Q(("finished_at", None)), fields=["ordered_at"], name="erasure_unfinished"
            ),
        ),
        migrations.AddConstraint(
            model_name="hold",
            constraint=models.CheckConstraint(
                condition=models.Q(("subject", None), ("fingerprint", None), _connector="XOR"), name="hold_on_one_thing"
            ),
        ),
        migrations.AddIndex(
            model_name="target",
            index=models.Index(
                condition=models.Q(("progress", "done"), _negated=True), fields=["erasure", "id"], name="target_open"
            ),
        ),
    ]
