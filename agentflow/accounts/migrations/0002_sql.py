"""Triggers that note every change to people, their ways in, groups, tokens and rules, and make switching off final."""

from django.db import migrations

NOTING = """
CREATE FUNCTION accounts_note(account bigint, name text, kind text, about text, data jsonb) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO accounts_change (account_id, username, kind, about, data, actor, way, at, transaction)
    VALUES (
        account, name, kind, about, data,
        coalesce(nullif(current_setting('agentflow.actor', true), ''), 'database:' || session_user),
        coalesce(nullif(current_setting('agentflow.way', true), ''), 'directly in the database'),
        audit_now(), txid_current()
    )
$$;

CREATE FUNCTION accounts_difference(was jsonb, becomes jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    SELECT jsonb_object_agg(key, jsonb_build_object('was', was -> key, 'now', value))
    FROM jsonb_each(becomes) WHERE was -> key IS DISTINCT FROM value
$$;

-- Foreign keys are checked at commit, so a row can outlast its account or its group for a moment.
CREATE FUNCTION accounts_name(account bigint) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce((SELECT username FROM accounts_account WHERE id = account), 'account ' || account)
$$;
"""

ACCOUNTS = """
CREATE FUNCTION accounts_keep_epoch() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- Saving an object that was loaded earlier must not bring its sessions back.
    NEW.session_epoch := greatest(NEW.session_epoch, OLD.session_epoch + (OLD.is_active AND NOT NEW.is_active)::int);
    RETURN NEW;
END $$;

CREATE FUNCTION accounts_note_account() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    apart text[] := '{password,last_login,date_joined,session_epoch,link_shown_to}';
    details jsonb;
BEGIN
    IF TG_OP = 'INSERT' THEN
        PERFORM accounts_note(NEW.id, NEW.username, 'account.added', NEW.username, to_jsonb(NEW) - apart);
        RETURN NULL;
    ELSIF TG_OP = 'DELETE' THEN
        PERFORM accounts_note(OLD.id, OLD.username, 'account.deleted', OLD.username, to_jsonb(OLD) - apart);
        RETURN NULL;
    END IF;
    details := accounts_difference(to_jsonb(OLD), to_jsonb(NEW) - apart - 'is_active');
    IF details IS NOT NULL THEN
        PERFORM accounts_note(NEW.id, NEW.username, 'account.changed', NEW.username, details);
    END IF;
    IF NEW.password <> OLD.password THEN
        PERFORM accounts_note(NEW.id, NEW.username, 'account.password_changed', NEW.username, '{}');
    END IF;
    IF OLD.is_active AND NOT NEW.is_active THEN
        PERFORM accounts_note(NEW.id, NEW.username, 'account.switched_off', NEW.username, '{}');
        DELETE FROM accounts_token WHERE account_id = NEW.id;
    ELSIF NEW.is_active AND NOT OLD.is_active THEN
        PERFORM accounts_note(NEW.id, NEW.username, 'account.switched_on', NEW.username, '{}');
    ELSIF NEW.session_epoch <> OLD.session_epoch THEN
        PERFORM accounts_note(NEW.id, NEW.username, 'account.signed_out', NEW.username, '{}');
    END IF;
    IF NEW.password <> OLD.password OR NEW.email <> OLD.email OR NOT NEW.is_active THEN
        DELETE FROM accounts_passwordlink WHERE account_id = NEW.id;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER keep_epoch BEFORE UPDATE ON accounts_account FOR EACH ROW EXECUTE FUNCTION accounts_keep_epoch();
CREATE TRIGGER noted AFTER INSERT OR UPDATE OR DELETE ON accounts_account
    FOR EACH ROW EXECUTE FUNCTION accounts_note_account();
"""

GROUPS = """
CREATE FUNCTION accounts_note_member(account bigint, of_group bigint, joins boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    who text := accounts_name(account);
    what text := coalesce((SELECT name FROM auth_group WHERE id = of_group), 'group ' || of_group);
    link text := CASE WHEN joins THEN ' to ' ELSE ' from ' END;
BEGIN
    IF starts_with(what, 'role:') THEN
        PERFORM accounts_note(
            account, who, CASE WHEN joins THEN 'role.given' ELSE 'role.taken' END, substr(what, 6) || link || who,
            jsonb_build_object('role', substr(what, 6))
        );
    ELSE
        PERFORM accounts_note(
            account, who, CASE WHEN joins THEN 'group.joined' ELSE 'group.left' END, who || link || what,
            jsonb_build_object('group', what)
        );
    END IF;
END $$;

CREATE FUNCTION accounts_note_membership() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF (OLD.account_id, OLD.group_id) IS DISTINCT FROM (NEW.account_id, NEW.group_id) THEN
        PERFORM accounts_note_member(OLD.account_id, OLD.group_id, false) WHERE TG_OP <> 'INSERT';
        PERFORM accounts_note_member(NEW.account_id, NEW.group_id, true) WHERE TG_OP <> 'DELETE';
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION accounts_note_group() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    -- Renaming a group, or putting another in its place, changes what all of these may do.
    members jsonb := jsonb_build_object('members', array(
        SELECT accounts_name(account_id) FROM accounts_account_groups WHERE group_id IN (OLD.id, NEW.id) ORDER BY 1
    ));
BEGIN
    IF TG_OP = 'DELETE' THEN
        PERFORM accounts_note(NULL, '', 'group.deleted', OLD.name, members);
    ELSIF TG_OP = 'UPDATE' THEN
        PERFORM accounts_note(NULL, '', 'group.renamed', OLD.name || ' to ' || NEW.name, members)
        WHERE (OLD.id, OLD.name) <> (NEW.id, NEW.name);
    ELSIF NOT starts_with(NEW.name, 'role:') OR members -> 'members' <> '[]' THEN
        PERFORM accounts_note(NULL, '', 'group.added', NEW.name, members);
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER noted AFTER INSERT OR UPDATE OR DELETE ON accounts_account_groups
    FOR EACH ROW EXECUTE FUNCTION accounts_note_membership();
CREATE TRIGGER noted AFTER INSERT OR UPDATE OR DELETE ON auth_group
    FOR EACH ROW EXECUTE FUNCTION accounts_note_group();
"""

TOKENS = """
CREATE FUNCTION accounts_note_token() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    apart text[] := '{digest,last_used_at}';
    account bigint := coalesce(NEW.account_id, OLD.account_id);
    who text := accounts_name(account);
    about text := coalesce(NEW.id, OLD.id) || ' of ' || who;
    details jsonb;
BEGIN
    IF TG_OP = 'INSERT' THEN
        PERFORM accounts_note(account, who, 'token.added', about, to_jsonb(NEW) - apart);
    ELSIF TG_OP = 'DELETE' THEN
        PERFORM accounts_note(account, who, 'token.revoked', about, to_jsonb(OLD) - 'digest');
    ELSE
        details := accounts_difference(to_jsonb(OLD), to_jsonb(NEW) - apart);
        PERFORM accounts_note(
            account, who, 'token.changed', about,
            coalesce(details, '{}') || jsonb_build_object('secret_replaced', OLD.digest <> NEW.digest)
        ) WHERE details IS NOT NULL OR OLD.digest <> NEW.digest;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER noted AFTER INSERT OR UPDATE OR DELETE ON accounts_token
    FOR EACH ROW EXECUTE FUNCTION accounts_note_token();
"""

RULES = """
-- The rules themselves are events, so all that SQL can change is which version is in force.
CREATE FUNCTION accounts_note_policy() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    was int := CASE WHEN OLD.stamp IS NULL THEN 0 ELSE OLD.version END;
    becomes int := CASE WHEN NEW.stamp IS NULL THEN 0 ELSE NEW.version END;
BEGIN
    IF (was, coalesce(OLD.version, 0)) <> (becomes, coalesce(NEW.version, 0)) AND NOT EXISTS (
        SELECT FROM audit_event WHERE trail = NEW.id AND kind = 'policy.saved' AND about = becomes::text
        AND seq > coalesce(OLD.seq, 0) AND becomes = was + 1
    ) THEN
        PERFORM accounts_note(NULL, '', 'policy.switched', becomes::text, jsonb_build_object('was', was));
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER noted AFTER INSERT OR UPDATE OR DELETE ON rules_policy
    FOR EACH ROW EXECUTE FUNCTION accounts_note_policy();
"""

EMPTYING = """
CREATE FUNCTION accounts_note_emptying() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM accounts_note(NULL, '', 'account.table_emptied', TG_TABLE_NAME, '{}');
    RETURN NULL;
END $$;
""" + "".join(
    f"CREATE TRIGGER emptied AFTER TRUNCATE ON {table} FOR EACH STATEMENT EXECUTE FUNCTION accounts_note_emptying();"
    for table in ("accounts_account", "accounts_account_groups", "auth_group", "accounts_token", "rules_policy")
)

WAYS_IN = """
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
    replaces = [("accounts", "0004_ways_in")]
    dependencies = [
        ("accounts", "0001_tables"),
        ("audit", "0002_sql"),
        ("rules", "0001_tables"),
        ("mfa", "0003_authenticator_type_uniq"),
        ("socialaccount", "0006_alter_socialaccount_extra_data"),
    ]
    operations = [migrations.RunSQL([NOTING, ACCOUNTS, GROUPS, TOKENS, RULES, EMPTYING, WAYS_IN])]
