"""A version that is older than its database does not start, and one that may not migrate it says so."""

from contextlib import contextmanager
from unittest import mock

import psycopg
import pytest
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from agentflow.site import schema, unlocking
from agentflow.site.errors import SetupError
from tests.support.installation import Installation


@contextmanager
def applied_by_a_later_version(app, name):
    recorder = MigrationRecorder(connection)
    recorder.record_applied(app, name)
    try:
        yield
    finally:
        recorder.record_unapplied(app, name)


@pytest.mark.parametrize("app", ["engine", "a_later_app"])
def test_a_migration_that_it_does_not_know_is_named_before_anything_is_touched(database, app):
    with applied_by_a_later_version(app, "9999_later"), mock.patch.object(unlocking, "check") as first_to_write:
        for start in (schema.check, schema.migrate):
            with pytest.raises(SetupError, match=rf"older than its database.* {app}\.9999_later.*agentflow restore"):
                start()
        schema.check(may_be_newer=True)
    assert not first_to_write.called


@pytest.mark.thorough
def test_no_process_starts_on_a_later_database_and_those_that_run_go_on(tmp_path, own_servers):
    with Installation(tmp_path, **own_servers) as site, psycopg.connect(own_servers["DATABASE_URL"]) as database:
        operator = site.launch("up").api("sample-operator", "--role", "operator")
        database.execute("INSERT INTO django_migrations (app, name, applied) VALUES ('engine', '9999_later', now())")
        database.commit()

        run = operator.post("/runs", json={"workflow": "refund", "input": {"amount": 1}}).json()
        assert operator.get(f"/runs/{run['id']}", params={"wait": 30}).json()["status"] == "completed"

        site.stop()
        port = ["--port", site.port]
        for words in (["up", *port], ["web", *port], ["worker"], ["scheduler"], ["migrate"], ["user", "list"]):
            refused = site.run(*words)
            assert (refused.returncode, refused.stderr.count("\n")) == (1, 1), words
            assert "older than its database" in refused.stderr


@pytest.mark.thorough
def test_a_user_who_does_not_own_the_database_is_told_so(tmp_path, own_servers):
    with psycopg.connect(own_servers["DATABASE_URL"]) as owner:
        owner.execute("REVOKE CREATE ON SCHEMA public FROM pg_database_owner")
    refused = Installation(tmp_path, **own_servers).run("migrate")
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "The user in DATABASE_URL cannot migrate the database (permission denied" in refused.stderr
