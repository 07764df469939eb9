"""No keyring is added under a master key that has been retired. See audit/encryption/rotation.py."""

from django.db import migrations

SQL = r"""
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
    dependencies = [("audit", "0003_journals_and_seals")]
    operations = [migrations.RunSQL([SQL], ["DROP FUNCTION audit_refuse_retired_key CASCADE"])]
