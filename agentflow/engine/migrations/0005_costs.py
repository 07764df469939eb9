"""The ledger of costs, and the tallies and requests of budgets."""

import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models

# Tallies are locked last in a commit, and in the order of their names. Only a lost attempt's line is ever deleted.
TALLYING = """
CREATE FUNCTION engine_cost_tally() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    each text;
    used bigint := NEW.input_tokens + NEW.output_tokens;
    answered boolean := NEW.outcome NOT IN ('failed', 'lost');
BEGIN
    FOREACH each IN ARRAY coalesce(NEW.tallies, OLD.tallies) LOOP
        IF TG_OP = 'DELETE' THEN
            UPDATE engine_tally SET unanswered = unanswered - 1 WHERE name = each;
            CONTINUE;
        END IF;
        INSERT INTO engine_tally AS so_far (name, usd, tokens, most_usd, most_tokens, unpriced, unmeasured, unanswered)
        VALUES (
            each, coalesce(NEW.usd, 0), coalesce(used, 0),
            CASE WHEN answered THEN NEW.usd END, CASE WHEN answered THEN used END,
            (answered AND NEW.usd IS NULL)::int, (answered AND used IS NULL)::int,
            (NOT answered AND NEW.usd IS NULL)::int
        )
        ON CONFLICT (name) DO UPDATE SET
            usd = so_far.usd + excluded.usd,
            tokens = so_far.tokens + excluded.tokens,
            most_usd = greatest(so_far.most_usd, excluded.most_usd),
            most_tokens = greatest(so_far.most_tokens, excluded.most_tokens),
            unpriced = so_far.unpriced + excluded.unpriced,
            unmeasured = so_far.unmeasured + excluded.unmeasured,
            unanswered = so_far.unanswered + excluded.unanswered;
    END LOOP;
    RETURN NULL;
END $$;

CREATE TRIGGER tally AFTER INSERT OR DELETE ON engine_cost FOR EACH ROW EXECUTE FUNCTION engine_cost_tally();
CREATE TRIGGER append_only BEFORE UPDATE OR TRUNCATE ON engine_cost
    FOR EACH STATEMENT EXECUTE FUNCTION audit_refuse_change();
CREATE TRIGGER keep BEFORE DELETE ON engine_cost
    FOR EACH ROW WHEN (OLD.outcome <> 'lost') EXECUTE FUNCTION audit_refuse_change();
"""


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0005_inbox"),
        ("audit", "0002_clock_and_append_only"),
        ("engine", "0004_review_desk"),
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
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="effect",
            name="metered",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="run",
            name="awaited_grant",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="approvals.obligation",
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="budgets",
            field=models.JSONField(
                db_default=[], default=list, help_text="Inherited, and its own as of its last call."
            ),
        ),
        migrations.AlterField(
            model_name="run",
            name="stand",
            field=models.TextField(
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
                    ("timer", "a timer"),
                    ("signal", "a signal"),
                    ("child", "its child runs"),
                    ("join", "a worker to start or take up its child runs"),
                ],
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("awaited_grant__isnull", False)), fields=["awaited_grant"], name="run_over_budget"
            ),
        ),
        migrations.AddField(
            model_name="cost",
            name="effect",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="engine.effect"
            ),
        ),
        migrations.AddField(
            model_name="cost",
            name="run",
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="costs", to="engine.run"),
        ),
        migrations.AddField(
            model_name="tally",
            name="request",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="engine.budgetrequest",
            ),
        ),
        migrations.RunSQL([TALLYING]),
    ]
