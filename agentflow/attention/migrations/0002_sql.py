"""Triggers that keep the lists of failures and of approved calls, and the indexes of the other lines."""

from django.db import migrations

FAILURES = """
CREATE FUNCTION attention_note_failure() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM attention_failure WHERE run_id = NEW.id;
    IF NEW.status = 'failed' THEN
        INSERT INTO attention_failure (run_id, workflow, step, cause, at)
        VALUES (NEW.id, NEW.workflow, NEW.step, NEW.cause, NEW.updated_at);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER note_new_failure AFTER INSERT ON engine_run
    FOR EACH ROW WHEN (NEW.status = 'failed') EXECUTE FUNCTION attention_note_failure();
-- A parent can be retried and fail again in one commit, which shows only in its error.
CREATE TRIGGER note_failure AFTER UPDATE OF status, ending_box ON engine_run
    FOR EACH ROW WHEN (
        'failed' IN (OLD.status, NEW.status) AND (OLD.status, OLD.ending_box) IS DISTINCT FROM (NEW.status, NEW.ending_box)
    ) EXECUTE FUNCTION attention_note_failure();
"""

APPROVED_CALLS = """
CREATE FUNCTION attention_note_approved_call() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.status = 'intended' AND NEW.approval_id IS NOT NULL THEN
        INSERT INTO attention_approvedcall (effect_id, run_id, approval_id, action, since)
        VALUES (NEW.id, NEW.run_id, NEW.approval_id, NEW.action, audit_now()) ON CONFLICT DO NOTHING;
    ELSE
        DELETE FROM attention_approvedcall WHERE effect_id = NEW.id;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER note_new_approved_call AFTER INSERT ON engine_effect
    FOR EACH ROW WHEN (NEW.decision_box IS NOT NULL AND NEW.status = 'intended')
    EXECUTE FUNCTION attention_note_approved_call();
CREATE TRIGGER note_approved_call AFTER UPDATE OF status, decision_box ON engine_effect
    FOR EACH ROW WHEN (
        NEW.decision_box IS NOT NULL AND 'intended' IN (OLD.status, NEW.status)
        AND (OLD.decision_box IS NULL OR OLD.status <> NEW.status)
    ) EXECUTE FUNCTION attention_note_approved_call();
"""

# None holds a column that a plain step changes, which would cost each step a write to every index of its run.
INDEXES = """
CREATE INDEX run_unfinished ON engine_run (workflow, version, status)
    WHERE status IN ('ready', 'running', 'waiting', 'paused', 'failed');
CREATE INDEX obligation_for_operators ON approvals_obligation (kind, created_at)
    WHERE status = 'pending' AND kind IN ('in_doubt', 'undo_failed', 'repeat');
CREATE INDEX obligation_undecidable ON approvals_obligation (created_at) WHERE status = 'pending' AND is_undecidable;
CREATE INDEX obligation_missed ON approvals_obligation (deadline) WHERE status IN ('pending', 'expired');
CREATE INDEX obligation_backlog ON approvals_obligation (reviewers) INCLUDE (created_at, deadline)
    WHERE status = 'pending' AND kind = 'approval';
"""


class Migration(migrations.Migration):
    replaces = [("attention", "0002_triggers_and_indexes")]
    dependencies = [("attention", "0001_tables"), ("engine", "0002_sql")]
    operations = [migrations.RunSQL([FAILURES, APPROVED_CALLS, INDEXES])]
