"""The tables of legal transitions, the tallies of budgets, and what can stand in a call's way."""

from django.db import migrations

from agentflow.engine.statuses import EFFECT_TRANSITIONS, RUN_TRANSITIONS, guard_sql

GUARDS = guard_sql("engine_run", RUN_TRANSITIONS) + guard_sql("engine_effect", EFFECT_TRANSITIONS)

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

# Rows that change again and again get room on their own page. By default a table is vacuumed once a fifth of it is
# dead, which with a million finished runs lets the small indexes of live work fill with dead entries first.
CHANGING = {"engine_run": 85, "engine_effect": 90, "approvals_obligation": 90}
SET = "fillfactor = {}, autovacuum_vacuum_scale_factor = 0.02, autovacuum_analyze_scale_factor = 0.02"
STORAGE = "".join(f"ALTER TABLE {table} SET ({SET.format(fill)});" for table, fill in CHANGING.items())


class Migration(migrations.Migration):
    replaces = [("engine", "0013_vacuum_and_fill_factor")]
    dependencies = [("engine", "0001_tables"), ("audit", "0002_sql")]
    operations = [migrations.RunSQL([GUARDS, TALLYING, INCARNATION, OBSTACLES, STORAGE])]
