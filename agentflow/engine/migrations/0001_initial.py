import uuid

import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("approvals", "0002_guards"),
        ("audit", "0002_clock_and_append_only"),
    ]

    operations = [
        migrations.CreateModel(
            name="Process",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("role", models.TextField()),
                ("name", models.TextField()),
                (
                    "workflows",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), default=list, size=None),
                ),
                ("busy", models.IntegerField(default=0)),
                ("threads", models.IntegerField(default=0)),
                ("started_at", models.DateTimeField()),
                ("seen_at", models.DateTimeField()),
                (
                    "hearing",
                    models.BooleanField(default=False, help_text="A message from the queue has reached it lately."),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Effect",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("ordinal", models.IntegerField()),
                ("step", models.TextField()),
                ("action", models.TextField()),
                ("action_version", models.IntegerField()),
                ("read_only", models.BooleanField()),
                ("arguments_box", models.BinaryField()),
                ("once", models.BinaryField(help_text="The fingerprint of its business key.", null=True)),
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
                        ],
                        default="intended",
                    ),
                ),
                ("attempts", models.IntegerField(default=0)),
                (
                    "in_flight",
                    models.BooleanField(
                        default=False, help_text="An attempt has started, and nothing is known of its end."
                    ),
                ),
                (
                    "uncertain",
                    models.BooleanField(default=False, help_text="Some attempt ended with an unknown outcome."),
                ),
                ("decision_box", models.BinaryField(null=True)),
                (
                    "outcome_box",
                    models.BinaryField(help_text="The result, or the cause and message of the last error.", null=True),
                ),
                ("created_at", models.DateTimeField()),
                ("started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "approval",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="approvals.obligation",
                    ),
                ),
                (
                    "doubt",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="approvals.obligation",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="OnceKey",
            fields=[
                ("fingerprint", models.BinaryField(primary_key=True, serialize=False)),
                (
                    "effect",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="engine.effect",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Run",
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
                ("workflow", models.TextField()),
                ("version", models.IntegerField()),
                ("key", models.TextField(null=True)),
                ("started_by", models.TextField()),
                ("requested_by", models.TextField(blank=True)),
                (
                    "barred",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), help_text="Who may not decide this run's approvals.", size=None
                    ),
                ),
                ("labels", models.JSONField(default=dict)),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("ready", "Ready"),
                            ("running", "Running"),
                            ("waiting", "Waiting"),
                            ("paused", "Paused"),
                            ("failed", "Failed"),
                            ("completed", "Completed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="ready",
                    ),
                ),
                ("step", models.TextField()),
                (
                    "stand",
                    models.TextField(
                        blank=True,
                        choices=[
                            ("approval", "an approval"),
                            ("call", "its call"),
                            ("once", "another run's call with the same key"),
                            ("doubt", "a person to say whether its call happened"),
                            ("timer", "a timer"),
                            ("signal", "a signal"),
                            ("child", "its child run"),
                            ("join", "its child's outcome to be taken up"),
                        ],
                    ),
                ),
                (
                    "move",
                    models.JSONField(
                        default=dict, help_text="The move under way: its ways on, and the rows that it made."
                    ),
                ),
                (
                    "queue",
                    models.JSONField(
                        default=list, help_text="Further requests that the last move put before reviewers."
                    ),
                ),
                (
                    "entry_box",
                    models.BinaryField(help_text="What the step is given: a result, a decision, an error.", null=True),
                ),
                (
                    "ending_box",
                    models.BinaryField(
                        help_text="The note of a completed run, or the error of a failed one.", null=True
                    ),
                ),
                ("cause", models.TextField(blank=True)),
                ("interrupt", models.TextField(blank=True, choices=[("pause", "Pause"), ("cancel", "Cancel")])),
                ("interrupted_by", models.TextField(blank=True)),
                ("state_box", models.BinaryField()),
                ("state_seq", models.IntegerField(default=0)),
                ("changed_seq", models.IntegerField(default=0)),
                (
                    "entered_seq",
                    models.IntegerField(default=1, help_text="The event as of which the step finds its state."),
                ),
                ("patched_bytes", models.IntegerField(default=0)),
                ("effect_count", models.IntegerField(default=0)),
                ("message_count", models.IntegerField(default=0)),
                (
                    "epoch",
                    models.IntegerField(
                        default=0, help_text="Rises whenever the run changes hands. Guards each commit."
                    ),
                ),
                ("attempts", models.IntegerField(default=0, help_text="Since the run last made progress.")),
                ("lost_workers", models.IntegerField(default=0, help_text="In a row, with no commit between.")),
                ("lease_until", models.DateTimeField(null=True)),
                ("not_before", models.DateTimeField(help_text="The end of a ready run's backoff.", null=True)),
                (
                    "ring_at",
                    models.DateTimeField(
                        help_text="When the scheduler rings for a ready run that nobody took.", null=True
                    ),
                ),
                (
                    "wake_at",
                    models.DateTimeField(help_text="The end of a sleep, or of a wait for a signal.", null=True),
                ),
                ("created_at", models.DateTimeField()),
                ("updated_at", models.DateTimeField()),
                (
                    "blocked_by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="engine.effect",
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
                (
                    "parent",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="children",
                        to="engine.run",
                    ),
                ),
            ],
            options={
                "permissions": [
                    ("start_runs", "Can start runs, and read, signal and cancel their own"),
                    ("operate_runs", "Can see the dashboard, and list, signal, pause, retry and cancel any run"),
                    ("read_runs", "Can read all runs, with their state"),
                ],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("ordinal", models.IntegerField()),
                ("content_box", models.BinaryField()),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="messages",
                        to="engine.run",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="effect",
            name="run",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="effects", to="engine.run"
            ),
        ),
        migrations.CreateModel(
            name="Signal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("seq", models.IntegerField()),
                ("name", models.TextField()),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="signals",
                        to="engine.run",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["created_at", "id"], name="run_by_age"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["status", "created_at", "id"], name="run_by_status"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["started_by", "created_at", "id"], name="run_by_starter"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("parent__isnull", False)), fields=["parent"], name="run_by_parent"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("ring_at__isnull", False)), fields=["ring_at"], name="run_to_ring"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("wake_at__isnull", False)), fields=["wake_at"], name="run_to_wake"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("blocked_by__isnull", False)), fields=["blocked_by"], name="run_blocked"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("stand", "child"), ("status", "cancelled")),
                fields=["id"],
                name="run_cancelling_child",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("key__isnull", False)), fields=("key", "workflow"), name="run_key"
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("status__in", ["ready", "running", "waiting", "paused", "failed", "completed", "cancelled"])
                ),
                name="run_status",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(("status", "running"), ("lease_until__isnull", True), _connector="XOR"),
                name="run_leased_while_running",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(("status", "ready"), ("ring_at__isnull", True), _connector="XOR"),
                name="run_rung_while_ready",
            ),
        ),
        migrations.AddConstraint(
            model_name="message",
            constraint=models.UniqueConstraint(fields=("run", "ordinal"), name="message_place"),
        ),
        migrations.AddConstraint(
            model_name="effect",
            constraint=models.UniqueConstraint(fields=("run", "ordinal"), name="effect_place"),
        ),
        migrations.AddConstraint(
            model_name="effect",
            constraint=models.CheckConstraint(
                condition=models.Q(("status__in", ["intended", "started", "done", "failed", "in_doubt", "dropped"])),
                name="effect_status",
            ),
        ),
        migrations.AddConstraint(
            model_name="effect",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("doubt__isnull", True),
                    ("status__in", ["intended", "failed", "dropped"]),
                    ("uncertain", True),
                    _negated=True,
                ),
                name="uncertain_effect_fails_only_by_a_person",
            ),
        ),
        migrations.AddConstraint(
            model_name="signal",
            constraint=models.UniqueConstraint(fields=("run", "seq"), name="signal_place"),
        ),
    ]
