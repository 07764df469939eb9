"""Many children, forks, rollbacks, reconciliation, and the counts that notice a run going round."""

import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models

from agentflow.engine.statuses import EFFECT_TRANSITIONS, guard_sql

FILL_IN = """
SET CONSTRAINTS ALL IMMEDIATE;

WITH RECURSIVE descent (id, generation) AS (
    SELECT id, 1 FROM engine_run WHERE parent_id IN (SELECT id FROM engine_run WHERE parent_id IS NULL)
    UNION ALL SELECT child.id, descent.generation + 1 FROM engine_run AS child JOIN descent ON parent_id = descent.id
), placed AS (
    SELECT id, descent.generation, row_number() OVER (PARTITION BY parent_id ORDER BY created_at, id) AS ordinal
    FROM engine_run JOIN descent USING (id)
)
UPDATE engine_run SET ordinal = placed.ordinal, generation = placed.generation FROM placed WHERE engine_run.id = placed.id;

UPDATE engine_run SET child_count = counted.children
FROM (SELECT parent_id, count(*) AS children FROM engine_run GROUP BY parent_id) AS counted WHERE id = counted.parent_id;

UPDATE engine_run AS parent
SET move = (parent.move - 'child') || jsonb_build_object(
    'children', jsonb_build_array(child.ordinal, child.ordinal), 'many', false, 'at_once', 1, 'on_failure', 'finish'
)
FROM engine_run AS child WHERE child.id = (parent.move ->> 'child')::uuid;

UPDATE engine_effect SET lands_by = audit_now() + interval '10 minutes' WHERE status = 'started';
"""


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0003_kinds_for_operators"),
        ("audit", "0002_clock_and_append_only"),
        ("engine", "0002_guards"),
    ]

    operations = [
        migrations.CreateModel(
            name="PlannedChild",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("ordinal", models.IntegerField()),
                ("beginning_box", models.BinaryField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AlterModelOptions(
            name="run",
            options={
                "default_permissions": (),
                "permissions": [
                    ("start_runs", "Can start runs, and read, signal and cancel their own"),
                    ("operate_runs", "Can see the dashboard, and list, signal, pause, retry and cancel any run"),
                    ("read_runs", "Can read all runs, with their state"),
                    ("correct_runs", "Can correct the state of a paused or failed run"),
                ],
            },
        ),
        migrations.RemoveConstraint(
            model_name="effect",
            name="effect_status",
        ),
        migrations.RemoveIndex(
            model_name="run",
            name="run_by_parent",
        ),
        migrations.AddField(
            model_name="effect",
            name="lands_by",
            field=models.DateTimeField(help_text="When the last attempt's timeout ends.", null=True),
        ),
        migrations.AddField(
            model_name="effect",
            name="reconciling",
            field=models.BooleanField(default=False, help_text="The world is being asked whether it happened."),
        ),
        migrations.AddField(
            model_name="effect",
            name="undoes",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="engine.effect",
            ),
        ),
        migrations.AddField(
            model_name="process",
            name="actions",
            field=django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), default=list, size=None),
        ),
        migrations.AddField(
            model_name="run",
            name="child_count",
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name="run",
            name="forked_from",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="forks",
                to="engine.run",
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="generation",
            field=models.IntegerField(default=0, help_text="How many ancestors it has."),
        ),
        migrations.AddField(
            model_name="run",
            name="idle_steps",
            field=models.IntegerField(default=0, help_text="In a row, that changed nothing and waited for nothing."),
        ),
        migrations.AddField(
            model_name="run",
            name="ordinal",
            field=models.IntegerField(default=0, help_text="Its place among its parent's children, from 1."),
        ),
        migrations.AddField(
            model_name="run",
            name="origin",
            field=models.ForeignKey(
                db_index=False,
                help_text="For a fork and its descendants, the first original: whose calls they must not repeat unasked.",
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="engine.run",
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="rolls_back",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="rollbacks",
                to="engine.run",
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="stale_calls",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.TextField(),
                default=list,
                help_text="Marks of those since the run last got on.",
                size=None,
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="step_count",
            field=models.IntegerField(default=0),
        ),
        migrations.AlterField(
            model_name="effect",
            name="status",
            field=models.TextField(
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
        migrations.AlterField(
            model_name="run",
            name="lost_workers",
            field=models.IntegerField(default=0, help_text="In a row, with no step or attempt ending between."),
        ),
        migrations.AlterField(
            model_name="run",
            name="stand",
            field=models.TextField(
                blank=True,
                choices=[
                    ("approval", "an approval"),
                    ("call", "its call"),
                    ("once", "another run's call with the same key"),
                    ("effect", "the outcome of a call that it may have to undo"),
                    ("operator", "an operator to say how to go on"),
                    ("doubt", "a person to say whether its call happened"),
                    ("timer", "a timer"),
                    ("signal", "a signal"),
                    ("child", "its child runs"),
                    ("join", "a worker to start or take up its child runs"),
                ],
            ),
        ),
        migrations.RunSQL([FILL_IN, guard_sql("engine_effect", EFFECT_TRANSITIONS)]),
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
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("parent__isnull", False)), fields=("parent", "ordinal"), name="run_place"
            ),
        ),
        migrations.AddField(
            model_name="plannedchild",
            name="parent",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="planned", to="engine.run"
            ),
        ),
        migrations.AddConstraint(
            model_name="plannedchild",
            constraint=models.UniqueConstraint(fields=("parent", "ordinal"), name="planned_child_place"),
        ),
    ]
