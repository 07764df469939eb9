"""Triggers that note a change to someone's single sign-on or one-time codes, where the sign-in app did not make it."""

from django.db import migrations

NOTING = """
CREATE FUNCTION accounts_note_way_in() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    what text := TG_ARGV[0];
    -- A setting that the sign-in app makes, when it records the change in its own words.
    told_by text := TG_ARGV[1];
    secret text[] := '{data,extra_data}';
BEGIN
    IF coalesce(current_setting(told_by, true), '') = '' AND to_jsonb(OLD) IS DISTINCT FROM to_jsonb(NEW) THEN
        PERFORM accounts_note(
            id, accounts_name(id), 'account.way_in_changed', what || ' of ' || accounts_name(id),
            jsonb_build_object('was', to_jsonb(OLD) - secret, 'now', to_jsonb(NEW) - secret)
        ) FROM (SELECT OLD.user_id UNION SELECT NEW.user_id) AS whose (id) WHERE id IS NOT NULL;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER noted AFTER INSERT OR UPDATE OR DELETE ON socialaccount_socialaccount
    FOR EACH ROW EXECUTE FUNCTION accounts_note_way_in('single sign-on', 'agentflow.actor');
CREATE TRIGGER noted AFTER INSERT OR UPDATE OR DELETE ON mfa_authenticator
    FOR EACH ROW EXECUTE FUNCTION accounts_note_way_in('two-step sign-in', 'agentflow.two_step');
""" + "".join(
    f"CREATE TRIGGER emptied AFTER TRUNCATE ON {table} FOR EACH STATEMENT EXECUTE FUNCTION accounts_note_emptying();"
    for table in ("socialaccount_socialaccount", "mfa_authenticator")
)


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0003_triggers"),
        ("mfa", "0003_authenticator_type_uniq"),
        ("socialaccount", "0006_alter_socialaccount_extra_data"),
    ]
    operations = [migrations.RunSQL([NOTING])]
