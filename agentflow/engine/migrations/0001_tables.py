import uuid

import django.contrib.postgres.fields
import django.db.models.deletion
import django.db.models.lookups
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True
    replaces = [
        ("engine", "0001_initial"),
        ("engine", "0002_guards"),
        ("engine", "0003_children_forks_and_undo"),
        ("engine", "0004_review_desk"),
        ("engine", "0005_costs"),
        ("engine", "0006_credentials"),
        ("engine", "0007_erasure"),
        ("engine", "0008_marked"),
        ("engine", "0009_unmade_attempts"),
        ("engine", "0010_stops"),
        ("engine", "0011_restores_and_limits"),
        ("engine", "0012_cheaper_steps"),
    ]

    dependencies = [
        ("approvals", "0001_tables"),
        ("audit", "0001_tables"),
    ]

    operations = [
        migrations.CreateModel(
            name="BudgetRequest",
            fields=[
                (
                    "obligation",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="budget_request",
                        serialize=False,
                        to="approvals.obligation",
                    ),
                ),
                ("before", models.JSONField()),
                ("offered", models.JSONField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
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
                (
                    "actions",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), default=list, size=None),
                ),
                ("busy", models.IntegerField(default=0)),
                ("threads", models.IntegerField(default=0)),
                (
                    "version",
                    models.TextField(
                        blank=True, db_column="agentflow_version", db_default="", help_text="Of agentflow."
                    ),
                ),
                ("release", models.TextField(blank=True, db_default="", help_text="AGENTFLOW_RELEASE.")),
                (
                    "queues",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(),
                        db_default=[],
                        default=list,
                        help_text="Those it serves; none means all.",
                        size=None,
                    ),
                ),
                (
                    "witness",
                    models.TextField(
                        blank=True, db_default="", help_text="Equal for processes that share a witness folder."
                    ),
                ),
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
            name="Credential",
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
                ("name", models.TextField(unique=True)),
                ("value_box", models.BinaryField(null=True)),
                ("changed_at", models.DateTimeField(null=True)),
                ("changed_by", models.TextField(blank=True)),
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
                "permissions": [("manage_credentials", "Can store and remove credentials, and never read one")],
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
                ("metered", models.BooleanField(db_default=False, default=False)),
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
                            ("undone", "Undone"),
                        ],
                        default="intended",
                    ),
                ),
                ("attempts", models.IntegerField(default=0)),
                (
                    "unmade",
                    models.IntegerField(
                        db_default=0, default=0, help_text="Attempts that a stalled worker did not make."
                    ),
                ),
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
                (
                    "reconciling",
                    models.BooleanField(default=False, help_text="The world is being asked whether it happened."),
                ),
                ("decision_box", models.BinaryField(null=True)),
                (
                    "outcome_box",
                    models.BinaryField(help_text="The result, or the cause and message of the last error.", null=True),
                ),
                ("created_at", models.DateTimeField()),
                ("started_at", models.DateTimeField(null=True)),
                ("lands_by", models.DateTimeField(help_text="When the last attempt's timeout ends.", null=True)),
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
                (
                    "undoes",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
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
                ("ordinal", models.IntegerField(default=0, help_text="Its place among its parent's children, from 1.")),
                ("generation", models.IntegerField(default=0, help_text="How many ancestors it has.")),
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
                    "budgets",
                    models.JSONField(
                        db_default=[], default=list, help_text="Inherited, and its own as of its last call."
                    ),
                ),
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
                            ("question", "an answer"),
                            ("call", "its call"),
                            ("once", "another run's call with the same key"),
                            ("effect", "the outcome of a call that it may have to undo"),
                            ("operator", "an operator to say how to go on"),
                            ("doubt", "a person to say whether its call happened"),
                            ("budget", "a person to say whether it may spend more"),
                            ("stopped", "the stop switch to be turned off"),
                            ("limit", "its turn under a limit"),
                            ("timer", "a timer"),
                            ("signal", "a signal"),
                            ("child", "its child runs"),
                            ("join", "a worker to start or take up its child runs"),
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
                    "held",
                    models.JSONField(
                        default=dict, help_text="The call that was approved with conditions, until it is released."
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
                (
                    "marked_box",
                    models.BinaryField(help_text="Each sensitive value that it has held, with its field.", null=True),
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
                ("child_count", models.IntegerField(default=0)),
                ("step_count", models.IntegerField(default=0)),
                (
                    "idle_steps",
                    models.IntegerField(default=0, help_text="In a row, that changed nothing and waited for nothing."),
                ),
                (
                    "stale_calls",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(),
                        default=list,
                        help_text="Marks of those since the run last got on.",
                        size=None,
                    ),
                ),
                (
                    "epoch",
                    models.IntegerField(
                        default=0, help_text="Rises whenever the run changes hands. Guards each commit."
                    ),
                ),
                ("attempts", models.IntegerField(default=0, help_text="Since the run last made progress.")),
                (
                    "lost_workers",
                    models.IntegerField(default=0, help_text="In a row, with no step or attempt ending between."),
                ),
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
                (
                    "limited_by",
                    models.TextField(
                        blank=True, db_default="", default="", help_text="The action whose line it is in, or just left."
                    ),
                ),
                (
                    "is_urgent",
                    models.BooleanField(db_default=False, default=False, help_text="A person has just let it go on."),
                ),
                (
                    "trace",
                    models.TextField(
                        blank=True, db_default="", default="", help_text="The W3C traceparent of its start."
                    ),
                ),
                ("created_at", models.DateTimeField()),
                ("updated_at", models.DateTimeField()),
                (
                    "erased_at",
                    models.DateTimeField(
                        help_text="When its erasure was ordered. Nothing changes it after.", null=True
                    ),
                ),
                (
                    "awaited_grant",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="approvals.obligation",
                    ),
                ),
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
                    "forked_from",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="forks",
                        to="engine.run",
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
                    "origin",
                    models.ForeignKey(
                        db_index=False,
                        help_text="For a fork and its descendants, the first original: whose calls they must not repeat unasked.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="engine.run",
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
                (
                    "rolls_back",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="rollbacks",
                        to="engine.run",
                    ),
                ),
            ],
            options={
                "permissions": [
                    ("start_runs", "Can start runs, and read, signal and cancel their own"),
                    ("operate_runs", "Can see the dashboard, and list, signal, pause, retry and cancel any run"),
                    ("read_runs", "Can read all runs, with their state"),
                    ("correct_runs", "Can correct the state of a paused or failed run"),
                ],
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
            name="Cost",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("action", models.TextField()),
                ("attempt", models.IntegerField()),
                ("seq", models.IntegerField(help_text="The event that holds a copy.")),
                ("at", models.DateTimeField(db_index=True)),
                (
                    "outcome",
                    models.TextField(
                        choices=[
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("cut_off", "Cut Off"),
                            ("lost", "Lost"),
                            ("late", "Late"),
                        ]
                    ),
                ),
                ("model", models.TextField(blank=True)),
                ("prompt_version", models.TextField(blank=True)),
                ("input_tokens", models.BigIntegerField(null=True)),
                ("output_tokens", models.BigIntegerField(null=True)),
                ("cache_read_tokens", models.BigIntegerField(null=True)),
                ("cache_write_tokens", models.BigIntegerField(null=True)),
                ("latency_ms", models.IntegerField(null=True)),
                ("usd", models.DecimalField(decimal_places=12, max_digits=28, null=True)),
                (
                    "tallies",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), help_text="The names of those that it counts towards.", size=None
                    ),
                ),
                (
                    "effect",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="engine.effect",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="costs", to="engine.run"
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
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
        migrations.CreateModel(
            name="Stop",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("workflow", models.TextField(blank=True)),
                ("action", models.TextField(blank=True)),
                ("reason", models.TextField(blank=True)),
                ("is_for_restore", models.BooleanField(default=False)),
                ("placed_by", models.TextField()),
                ("placed_at", models.DateTimeField()),
                ("lifted_by", models.TextField(blank=True)),
                ("lifted_at", models.DateTimeField(null=True)),
            ],
            options={
                "permissions": [
                    ("stop_calls", "Can turn the stop switch on and off"),
                    ("settle_restores", "Can settle what a restored database has forgotten, and let calls start again"),
                ],
                "default_permissions": (),
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("workflow", ""), ("action", ""), _connector="OR"),
                        name="stop_covers_one_thing",
                    ),
                    models.UniqueConstraint(
                        condition=models.Q(("lifted_at", None)),
                        fields=("workflow", "action", "is_for_restore"),
                        name="stop_in_force",
                    ),
                ],
            },
        ),
        migrations.AddField(
            model_name="run",
            name="stopped_by",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="held",
                to="engine.stop",
            ),
        ),
        migrations.CreateModel(
            name="ForgottenCall",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "marks",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(),
                        help_text="One for each of the witness's notes of an attempt.",
                        size=None,
                    ),
                ),
                ("run_id", models.UUIDField(help_text="The run may be forgotten too.")),
                ("effect_id", models.UUIDField()),
                ("ordinal", models.IntegerField()),
                ("workflow", models.TextField()),
                ("action", models.TextField()),
                ("action_version", models.IntegerField()),
                ("call", models.TextField(db_index=True, help_text="The fingerprint of its action and arguments.")),
                (
                    "place",
                    models.TextField(
                        db_index=True, help_text="The fingerprint of its action, and of what its run stands for."
                    ),
                ),
                ("once", models.BinaryField(db_index=True, null=True)),
                ("started_at", models.DateTimeField()),
                (
                    "word",
                    models.TextField(
                        blank=True, help_text="What its worker told the witness: `done`, `nothing`, or no word."
                    ),
                ),
                ("happened", models.BooleanField(null=True)),
                ("settled_by", models.TextField(blank=True)),
                ("settled_at", models.DateTimeField(null=True)),
                (
                    "is_repeatable",
                    models.BooleanField(default=False, help_text="An operator has let another run make the same call."),
                ),
                (
                    "taken_by",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="engine.effect"
                    ),
                ),
                (
                    "stop",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="forgotten", to="engine.stop"
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="StoredLimit",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.TextField()),
                ("name", models.TextField()),
                (
                    "declared",
                    models.JSONField(
                        default=dict, help_text="The code's, as a worker last saw it. Schedulers load no code."
                    ),
                ),
                ("chosen", models.JSONField(help_text="An operator's, which takes its place.", null=True)),
                ("chosen_by", models.TextField(blank=True)),
            ],
            options={
                "default_permissions": (),
                "constraints": [models.UniqueConstraint(fields=("kind", "name"), name="limit_place")],
            },
        ),
        migrations.CreateModel(
            name="Passage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                (
                    "limit",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="passages",
                        to="engine.storedlimit",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("usd", models.DecimalField(decimal_places=12, default=0, max_digits=40)),
                ("tokens", models.BigIntegerField(default=0)),
                (
                    "most_usd",
                    models.DecimalField(decimal_places=12, help_text="Of any one call.", max_digits=28, null=True),
                ),
                ("most_tokens", models.BigIntegerField(null=True)),
                (
                    "unpriced",
                    models.IntegerField(default=0, help_text="Calls that were answered, at an unknown price."),
                ),
                (
                    "unmeasured",
                    models.IntegerField(
                        default=0, help_text="Calls that were answered, in an unknown number of tokens."
                    ),
                ),
                (
                    "unanswered",
                    models.IntegerField(default=0, help_text="Calls that got no answer, and may have been billed."),
                ),
                (
                    "request",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="engine.budgetrequest",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="PlannedChild",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("ordinal", models.IntegerField()),
                ("beginning_box", models.BinaryField()),
                (
                    "parent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="planned",
                        to="engine.run",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "constraints": [models.UniqueConstraint(fields=("parent", "ordinal"), name="planned_child_place")],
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
                "constraints": [models.UniqueConstraint(fields=("run", "ordinal"), name="message_place")],
            },
        ),
        migrations.AddConstraint(
            model_name="effect",
            constraint=models.UniqueConstraint(fields=("run", "ordinal"), name="effect_place"),
        ),
        migrations.AddConstraint(
            model_name="effect",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("status__in", ["intended", "started", "done", "failed", "in_doubt", "dropped", "undone"])
                ),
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
            index=models.Index(
                condition=models.Q(("parent__isnull", False), models.Q(("status", "completed"), _negated=True)),
                fields=["parent", "ordinal"],
                name="run_incomplete_child",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("forked_from__isnull", False)), fields=["forked_from"], name="run_by_original"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("origin__isnull", False)), fields=["origin"], name="run_by_origin"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("rolls_back__isnull", False)), fields=["rolls_back"], name="run_by_rolled_back"
            ),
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
                condition=models.Q(("limited_by", ""), _negated=True),
                fields=["limited_by", "status", "-is_urgent", "updated_at"],
                name="run_in_line",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("ring_at__isnull", False)),
                fields=["workflow", "-is_urgent", "ring_at"],
                name="run_ready",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("stopped_by__isnull", False)), fields=["stopped_by"], name="run_stopped"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("awaited_grant__isnull", False)), fields=["awaited_grant"], name="run_over_budget"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("erased_at", None), ("status__in", ["completed", "cancelled"])),
                fields=["workflow", "created_at", "id"],
                name="run_retained",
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
            constraint=models.UniqueConstraint(
                condition=models.Q(("parent__isnull", False)), fields=("parent", "ordinal"), name="run_place"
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
                condition=django.db.models.lookups.Exact(
                    django.db.models.lookups.Exact(models.F("status"), "running"),
                    django.db.models.lookups.IsNull(models.F("lease_until"), False),
                ),
                name="run_leased_while_running",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(("erased_at", None), ("status__in", ["completed", "cancelled"]), _connector="OR"),
                name="run_erased_once_over",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=django.db.models.lookups.Exact(
                    django.db.models.lookups.Exact(models.F("status"), "ready"),
                    django.db.models.lookups.IsNull(models.F("ring_at"), False),
                ),
                name="run_rung_while_ready",
            ),
        ),
        migrations.AddIndex(
            model_name="passage",
            index=models.Index(fields=["limit", "at"], name="passage_by_time"),
        ),
    ]
