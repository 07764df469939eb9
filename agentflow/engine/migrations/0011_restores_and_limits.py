import uuid

import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models

# A restore either starts the server anew, or gives the table other files.
INCARNATION = """
    CREATE FUNCTION engine_incarnation() RETURNS text LANGUAGE sql STABLE AS $$
        SELECT extract(epoch FROM pg_postmaster_start_time()) || ' ' || pg_relation_filepath('audit_event')
    $$
"""

# In PL/pgSQL, which keeps its plans, since every start of a call asks. A call that only reads gives only its action.
OBSTACLES = """
    CREATE FUNCTION engine_obstacles(of_action text, compared text, of_call text, of_place text, of_once bytea)
    RETURNS text[] LANGUAGE plpgsql STABLE AS $$
    BEGIN
        RETURN array_remove(ARRAY[
            CASE WHEN compared <> engine_incarnation() THEN 'incarnation' END,
            CASE WHEN EXISTS (SELECT FROM engine_stop WHERE lifted_at IS NULL) THEN 'stop' END,
            CASE WHEN EXISTS (
                SELECT FROM engine_storedlimit
                WHERE kind = 'action' AND name = of_action AND coalesce(chosen, declared) <> '{}'
            ) THEN 'limit' END,
            CASE WHEN EXISTS (
                SELECT FROM engine_forgottencall WHERE happened AND (call = of_call OR place = of_place OR once = of_once)
            ) THEN 'forgotten' END
        ], NULL);
    END $$
"""


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0008_erasure"),
        ("audit", "0004_retired_master_keys"),
        ("engine", "0010_stops"),
    ]

    operations = [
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
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Passage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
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
            },
        ),
        migrations.AddField(
            model_name="run",
            name="is_urgent",
            field=models.BooleanField(db_default=False, default=False, help_text="A person has just let it go on."),
        ),
        migrations.AddField(
            model_name="run",
            name="limited_by",
            field=models.TextField(
                blank=True, db_default="", help_text="The action whose line it is in, or just left."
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
        migrations.AddField(
            model_name="forgottencall",
            name="stop",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="forgotten", to="engine.stop"
            ),
        ),
        migrations.AddField(
            model_name="forgottencall",
            name="taken_by",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="engine.effect"
            ),
        ),
        migrations.AddConstraint(
            model_name="storedlimit",
            constraint=models.UniqueConstraint(fields=("kind", "name"), name="limit_place"),
        ),
        migrations.AddField(
            model_name="passage",
            name="limit",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="passages",
                to="engine.storedlimit",
            ),
        ),
        migrations.AddIndex(
            model_name="passage",
            index=models.Index(fields=["limit", "at"], name="passage_by_time"),
        ),
        migrations.RunSQL(INCARNATION, "DROP FUNCTION engine_incarnation"),
        migrations.RunSQL(OBSTACLES, "DROP FUNCTION engine_obstacles"),
    ]
