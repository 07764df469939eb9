"""`backup` and `restore` as commands, between the suite's database and others on its server."""

import base64
import os
import pty
import re
import shutil
import signal
import stat
import subprocess
from dataclasses import replace

import psycopg
import pytest
from django.conf import settings
from django.urls import reverse

from agentflow.cli.commands.backups import archive, catalog, dumping
from agentflow.engine.models import Run
from audit.seals import sealing, witness
from tests.cli.backups.places import ask, empty_database, rows, shape
from tests.memory.errands import Clerk, define_facts
from tests.support.installation import AGENTFLOW, Installation
from tests.support.paying import define_search
from tests.support.refunds import SMALL, define_refund
from tests.support.waiting import in_background, until, until_blocked

# What a restore itself adds to.
AFTERMATH = ("django_migrations", "django_content_type", "auth_permission")


@pytest.fixture
def backup(engine, cast, tmp_path):
    """Of a database with a little of everything."""
    refund = define_refund()
    engine.approve(engine.start(refund.workflow, {"order": "Zoë\t\\N\n\\.\r 🧾"}), cast.reviewer)
    engine.start(refund.workflow, labels={"customer": "a\\b\tc"})
    engine.start(define_search().flow, {"calls": 2})
    Clerk(engine, customer="acme").write(define_facts(per="customer"), "Likes tea")
    sealing.seal()
    dumping.back_up(file := tmp_path / "sample.backup")
    return file


@pytest.fixture
def site(tmp_path, variables, elsewhere):
    """A new home with the suite's master key, and an empty database."""
    with Installation(tmp_path, DATABASE_URL=elsewhere, REDIS_URL=variables["REDIS_URL"]) as site:
        site.home.create()
        shutil.copy(settings.AUDIT_MASTER_KEYS.file, site.home.path)
        site.database = elsewhere
        yield site


def rewritten(file, tables=lambda table, pieces: (table, pieces), **changes):
    """As an installation with the same master key might have written it."""
    held, other = settings.AUDIT_MASTER_KEYS, file.with_name("other.backup")
    with archive.opened(file, held) as reader, other.open("wb") as stream:
        writer = archive.Writer(stream, held.held()[0], replace(reader.manifest, **changes))
        for each in reader.tables():
            writer.add(*tables(*each))
        writer.finish()
    return other


def refusal(site, file, words=("--yes",)):
    """What a restore says that exits with 1, having changed neither the database nor the witness."""
    before, noted = rows(site.database), {each: each.stat().st_size for each in site.home.path.glob("witness/*")}
    refused = site.run("restore", file, *words)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1), refused.stderr
    assert refused.stderr.endswith("Nothing was changed.\n")
    assert rows(site.database) == before
    assert {each: each.stat().st_size for each in site.home.path.glob("witness/*")} == noted
    return refused.stderr


@pytest.mark.thorough
def test_a_plain_owner_gets_every_row_index_and_trigger_back(backup, site, variables):
    ask(site.database, "ALTER ROLE CURRENT_USER SET DateStyle = 'ISO, DMY'")
    ask(site.database, "ALTER ROLE CURRENT_USER SET TimeZone = 'Asia/Kathmandu'")
    restored = site.run("restore", backup, "--yes")
    assert restored.returncode == 0, restored.stderr
    assert "holds 4 runs, 2 requests, 1 account" in restored.stdout and reverse("restored") in restored.stdout

    source, copy = rows(variables["DATABASE_URL"]), rows(site.database)
    assert {"engine_cost", "accounts_change", "memory_entry", "audit_seal"} <= source.keys()
    for table in source.keys() - AFTERMATH:
        # The restore is itself recorded, in the installation's journal.
        is_added_to = table in ("audit_event", "audit_keyring", "audit_journal")
        assert set(source[table]) <= set(copy[table]) if is_added_to else source[table] == copy[table], table
    assert shape(site.database) == shape(variables["DATABASE_URL"])
    assert ask(site.database, "SELECT nextval('audit_event_id_seq') > max(id) FROM audit_event") == [(True,)]
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600 and dumping.last_made()


def test_a_backup_is_of_one_moment(engine, tmp_path, monkeypatch):
    def add_and_commit_a_run(writer, table, pieces):
        add(writer, table, pieces)
        if table.name == "audit_event":
            in_background(lambda: engine.start(refund.workflow, SMALL)).result(30)

    refund, add = define_refund(), archive.Writer.add
    first = engine.start(refund.workflow, SMALL)
    monkeypatch.setattr(archive.Writer, "add", add_and_commit_a_run)
    dumping.back_up(file := tmp_path / "sample.backup")
    with archive.opened(file, settings.AUDIT_MASTER_KEYS) as reader:
        [runs] = [b"".join(pieces) for table, pieces in reader.tables() if table.name == "engine_run"]
    assert (Run.objects.count(), runs.count(b"\n"), str(first.id).encode() in runs) == (2, 1, True)


def test_a_cut_short_backup_is_refused_before_a_new_home_is_even_made(backup, tmp_path):
    backup.write_bytes(backup.read_bytes()[:-1])
    with Installation(tmp_path, AGENTFLOW_MASTER_KEY=settings.AUDIT_MASTER_KEYS.file.read_text()) as site:
        refused = site.run("restore", backup, "--yes")
    assert (refused.returncode, "is cut short" in refused.stderr, site.home.path.exists()) == (1, True, False)


def test_a_database_that_is_in_use_is_not_restored(backup, site, variables):
    site.database = site.environment["DATABASE_URL"] = variables["DATABASE_URL"]
    # The suite's web process may be among them.
    assert re.search(rf"Stop these processes first: .*\b{os.getpid()}@", refusal(site, backup))


def test_another_installations_backup_does_not_replace_data(backup, site, variables):
    site.database = site.environment["DATABASE_URL"] = variables["DATABASE_URL"]
    assert "is of another installation than the database" in refusal(site, rewritten(backup, installation="theirs"))


@pytest.mark.thorough
def test_what_cannot_be_restored_is_refused_with_its_cause(backup, site, variables):
    assert "add --yes" in refusal(site, backup, words=())
    newer = rewritten(backup, migrations=["audit.0001_initial", "engine.9999_later"], version="9.0")
    assert "a newer agentflow (9.0), whose migration engine.9999_later" in refusal(site, newer)

    ask(site.database, "CREATE TABLE auth_user AS SELECT 1 AS id")
    assert "is not agentflow's, and holds auth_user" in refusal(site, backup)
    ask(site.database, "DROP TABLE auth_user")

    site.environment["AGENTFLOW_WITNESS"] = str(witness.folder())
    assert "The witness in" in refusal(site, rewritten(backup, installation="theirs"))
    site.environment["AGENTFLOW_WITNESS"] = str(backup / "witness")
    assert "cannot be used: Not a directory" in refusal(site, backup)
    del site.environment["AGENTFLOW_WITNESS"]

    with empty_database(variables["DATABASE_URL"], "ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0") as other:
        site.environment["DATABASE_URL"] = other
        assert "is in SQL_ASCII" in refusal(site, backup)
    site.environment["DATABASE_URL"] = site.database
    site.environment["AGENTFLOW_MASTER_KEY"] = base64.b64encode(os.urandom(32)).decode()
    assert "needs the master key" in refusal(site, backup)


@pytest.mark.thorough
def test_a_restore_that_fails_or_is_killed_half_way_leaves_the_old_database(backup, site):
    assert site.run("restore", backup, "--yes").returncode == 0
    assert site.run("user", "add", "sample-newcomer", "--role", "auditor").returncode == 0
    before = rows(site.database), shape(site.database)

    def without_keyrings(table, pieces):
        return table, [] if table.name == "audit_keyring" else pieces

    failed = site.run("restore", rewritten(backup, without_keyrings), "--yes")
    assert (failed.returncode, "violates foreign key" in failed.stderr) == (1, True)

    loading = "SELECT FROM pg_stat_activity WHERE usename = current_user AND query ~ '^(COPY|ANALYZE|ALTER.*ENABLE)'"
    for number in (signal.SIGKILL, signal.SIGTERM):
        restoring = site.launch_other("restore", str(backup), "--yes")
        with psycopg.connect(site.database, autocommit=True) as watcher:
            while not watcher.execute(loading).rowcount:
                assert restoring.poll() is None, site.output
        restoring.send_signal(number)
        assert restoring.wait(30) in (-signal.SIGKILL, 130)
        assert (rows(site.database), shape(site.database)) == before
    assert "Traceback" not in site.output


@pytest.mark.thorough
def test_a_newer_releases_tables_go_and_the_owners_own_stay(backup, site):
    assert site.run("restore", backup, "--yes").returncode == 0
    ask(
        site.database,
        "INSERT INTO django_migrations (app, name, applied) VALUES ('later', '0001_initial', now());"
        "CREATE TABLE later_thing (run uuid REFERENCES engine_run);"
        "CREATE TABLE ledger AS SELECT 1 AS id; CREATE VIEW report AS SELECT status FROM engine_run",
    )
    assert "view report depends on table engine_run" in refusal(site, backup)
    ask(site.database, "DROP VIEW report")
    assert site.run("restore", backup, "--yes").returncode == 0
    assert ask(site.database, "SELECT to_regclass('later_thing'), id FROM ledger") == [(None, 1)]


@pytest.mark.thorough
@pytest.mark.parametrize(("typed", "status"), [("\n", 1), ("\x04", 1), (" Yes\n", 0)])
def test_at_a_terminal_it_says_what_it_will_do_and_asks(backup, site, typed, status):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed.encode())
    options = {"env": site.environment, "capture_output": True, "text": True, "timeout": 120}
    answered = subprocess.run([AGENTFLOW, "restore", backup], stdin=terminal, **options)
    os.close(keyboard)
    os.close(terminal)
    assert "which holds no data" in answered.stdout and "Restore it? [y/N]" in answered.stdout
    assert (answered.returncode, bool(rows(site.database))) == (status, not status)


@pytest.mark.thorough
def test_a_backup_that_is_stopped_leaves_no_file(backup, site, variables, tmp_path):
    (folder := tmp_path / "backups").mkdir()
    with psycopg.connect(variables["DATABASE_URL"]) as holder:
        holder.execute("LOCK engine_run")
        backing_up = site.launch_other("backup", str(folder), DATABASE_URL=variables["DATABASE_URL"])
        until_blocked()
        until(lambda: list(folder.iterdir()), "the draft")
        backing_up.terminate()
        assert (backing_up.wait(30), list(folder.iterdir())) == (130, [])
    assert "nothing to back up" in site.run("backup", folder).stderr


def test_all_that_migrations_make_is_of_a_kind_and_a_name_that_a_backup_knows(database):
    assert catalog.ours("rS") == list(catalog.relations())
    assert len(catalog.functions()) == len(catalog.ask(catalog._FUNCTIONS))
    assert not catalog.ask(
        "SELECT typname FROM pg_type WHERE typnamespace = 'public'::regnamespace AND typtype IN ('d', 'e')"
    )
