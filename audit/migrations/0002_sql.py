"""The database's clock, and the triggers that make history append-only."""

from django.db import migrations

CLOCK_AND_EVENTS = """
CREATE FUNCTION audit_now() RETURNS timestamptz LANGUAGE sql STABLE AS 'SELECT statement_timestamp()';

CREATE FUNCTION audit_refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE restrict_violation USING MESSAGE = TG_TABLE_NAME || ' is append-only: ' || TG_OP || ' is refused';
END $$;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit_event
    FOR EACH STATEMENT EXECUTE FUNCTION audit_refuse_change();
"""

SEALS = """
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit_seal
    FOR EACH STATEMENT EXECUTE FUNCTION audit_refuse_change();
"""

# No keyring is added under a master key that has been retired. See audit/encryption/rotation.py.
KEYRINGS = r"""
CREATE FUNCTION audit_refuse_retired_key() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (
        SELECT FROM audit_keyring AS own
        WHERE own.id = '00000000-0000-0000-0000-000000000000'
            AND substr(own.context, 1, 1) = '\x03'::bytea
            AND substr(NEW.record, 1, 1) <> '\x00'::bytea
            AND substr(NEW.record, 1, 5) NOT IN (substr(own.record, 1, 5), substr(own.context, 1, 5))
    ) THEN
        RAISE serialization_failure USING MESSAGE = 'The master key was changed meanwhile: try again.';
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER under_a_live_key AFTER INSERT ON audit_keyring
    FOR EACH ROW EXECUTE FUNCTION audit_refuse_retired_key();
"""


class Migration(migrations.Migration):
    replaces = [("audit", "0005_holders")]
    dependencies = [("audit", "0001_tables")]
    operations = [migrations.RunSQL([CLOCK_AND_EVENTS, SEALS, KEYRINGS])]
