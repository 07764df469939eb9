"""Decisions are append-only, a settled obligation never changes, and a request changes only with its revision."""

from django.db import migrations

SQL = """
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON approvals_decision
    FOR EACH STATEMENT EXECUTE FUNCTION audit_refuse_change();

CREATE FUNCTION approvals_obligation_guard() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.status <> 'pending' AND (NEW.status, NEW.settled_at, NEW.revision) IS DISTINCT FROM (OLD.status, OLD.settled_at, OLD.revision) THEN
        RAISE check_violation USING MESSAGE = 'a settled obligation cannot change';
    END IF;
    IF NEW.revision <= OLD.revision AND (NEW.digest, NEW.request_box) IS DISTINCT FROM (OLD.digest, OLD.request_box) THEN
        RAISE check_violation USING MESSAGE = 'a request cannot change without a new revision';
    END IF;
    RETURN NEW;
END $$;

CREATE TRIGGER guard BEFORE UPDATE ON approvals_obligation
    FOR EACH ROW EXECUTE FUNCTION approvals_obligation_guard();
"""


class Migration(migrations.Migration):
    replaces = [("approvals", "0008_erasure")]
    dependencies = [("approvals", "0001_tables"), ("audit", "0002_sql")]
    operations = [migrations.RunSQL([SQL])]
