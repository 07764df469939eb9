"""Each check, with its fault provoked."""

import os
import shutil
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from unittest import mock

import pytest
from django.db import transaction
from django.db.migrations.loader import MigrationLoader

from agentflow.cli.commands.backups.catalog import ask
from agentflow.cli.commands.doctor import database as postgres
from agentflow.cli.commands.doctor import installation, surroundings
from agentflow.cli.commands.doctor.round import _run
from agentflow.engine import presence
from agentflow.engine.models import Process
from agentflow.engine.obstacles import restores
from audit.seals import sealing, witness
from tests.privacy.test_restoring import then_restored
from tests.support.installation import free_port
from tests.support.refunds import SMALL, answering, define_refund


def said(check):
    return "\n".join(f"{each.level}: {each.message} {each.remedy}" for each in _run(check))


def test_a_database_that_is_behind_or_ahead_stops_work(database):
    assert said(postgres.migrations).startswith("ok")
    for change, expected in {
        "DELETE FROM django_migrations WHERE app = 'sessions'": "problem: The database is not up to date",
        "INSERT INTO django_migrations (app, name, applied) VALUES ('x', '0001', now())": "older than its database",
    }.items():
        with transaction.atomic():
            ask(change)
            assert expected in said(postgres.migrations)
            transaction.set_rollback(True)


def test_the_migrations_are_read_from_disk_once(database):
    with mock.patch.object(MigrationLoader, "load_disk", autospec=True, side_effect=MigrationLoader.load_disk) as read:
        assert said(postgres.migrations).startswith("ok")
    assert read.call_count == 1


def test_a_server_that_is_older_than_any_that_is_tried_is_warned_of(database, monkeypatch):
    monkeypatch.setattr(postgres, "OLDEST_MAJOR", 100)
    assert said(postgres.server).startswith("warning") and "100 or newer" in said(postgres.server)


def test_a_read_only_database_stops_work_and_a_careless_one_is_warned_of(database):
    with transaction.atomic():
        ask("SET LOCAL synchronous_commit = on")
        assert said(postgres.durability).startswith("ok")
        ask("SET LOCAL synchronous_commit = off; SET TRANSACTION READ ONLY")
        assert said(postgres.durability).startswith("warning: PostgreSQL's synchronous_commit is off")
        assert said(postgres.server).startswith("problem") and "is read-only" in said(postgres.server)


def test_more_processes_than_the_database_has_connections_for(database):
    assert said(postgres.connections).startswith("ok")
    for _ in range(12):
        presence.Presence(presence.WORKER).beat()
    assert "warning: 13 processes may want 208 connections under load" in said(postgres.connections)


@pytest.mark.parametrize(("seconds", "words"), [(0, "agrees"), (600, "s ahead of"), (-600, "s behind")])
def test_a_clock_that_is_off(database, monkeypatch, seconds, words):
    monkeypatch.setattr(postgres, "time", SimpleNamespace(time=lambda: time.time() + seconds))
    assert words in said(postgres.clock)


def test_processes_that_are_missing_deaf_or_of_another_version(engine):
    engine.move_clock(seconds=1)
    assert said(installation.processes).count("problem: No ") == 2
    presence.Presence(presence.SCHEDULER).beat()
    presence.Presence(presence.WORKER).beat(hearing=True)
    assert said(installation.processes) == "ok: Workers: 1. Schedulers: 1. "
    Process.objects.filter(role=presence.WORKER).update(hearing=False, version="0.0.9", release="abc")
    found = said(installation.processes)
    assert "No message reaches the worker" in found and "in use: 0.0.9, " in found and "abc, unnamed" in found
    assert "problem" not in found


def test_a_process_with_another_witness_or_none(engine, settings, tmp_path):
    engine.move_clock(seconds=1)
    presence.Presence(presence.SCHEDULER).beat()
    worker, ours = presence.Presence(presence.WORKER), witness.folder()

    def with_witness(folder):
        settings.AUDIT_WITNESS = folder
        worker.beat(hearing=True)
        settings.AUDIT_WITNESS = ours
        return said(installation.processes)

    assert "warning: The witness of the worker" in with_witness(tmp_path / "its own")
    (tmp_path / "file").touch()
    assert "problem: The witness cannot be written to by the worker" in with_witness(tmp_path / "file/witness")
    assert "witness" not in with_witness(ours)


def test_a_witness_that_is_closed_or_kept_with_the_database(settings, tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTFLOW_HOME", str(home := tmp_path / "home"))
    settings.AUDIT_WITNESS = home / "witness"
    assert said(surroundings.witness_folder).startswith("ok") and not home.exists()
    (home / "postgres").mkdir(parents=True)
    (home / "postgres/PG_VERSION").write_text("18")
    assert "is kept with the database" in said(surroundings.witness_folder)
    witness.note("sample")
    # Root, who may be running this, can write to anything.
    monkeypatch.setattr(os, "access", lambda path, mode: path.name != "sample.jsonl")
    assert said(surroundings.witness_folder).startswith(f"problem: This user cannot write to {home}/witness/sample")


@pytest.mark.parametrize(("free", "level"), [(0, "problem"), (10**8, "warning"), (10**10, "ok")])
def test_a_disk_that_fills(monkeypatch, tmp_path, free, level):
    monkeypatch.setenv("AGENTFLOW_HOME", str(tmp_path))
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=free))
    assert said(surroundings.disk).startswith(level)


def test_a_restore_stops_work_and_a_doubt_does_not(engine):
    assert said(installation.attention).startswith("ok")
    engine.start(define_refund(bank=answering(OSError("private words"))).workflow, SMALL)
    found = said(installation.attention)
    assert found.startswith("warning") and "doubt" in found and "private" not in found
    with then_restored():
        sealing.seal()
        assert said(installation.history).startswith("ok")
    assert "it was restored from a backup" in said(installation.history)
    restores.look()
    assert "problem: The database was restored" in said(installation.attention)


def test_missing_people_channels_and_backups(cast):
    assert "There is no admin" in said(installation.accounts)
    assert cast.admin and cast.operator and said(installation.accounts).startswith("ok")
    assert "No channel is on" in said(installation.mail)
    assert "knows of no backup" in said(installation.backups)
    witness.note("backups", at=(datetime.now(UTC) - timedelta(days=3)).isoformat())
    assert "is 3 days old" in said(installation.backups)
    witness.note("backups", at=datetime.now(UTC).isoformat())
    assert said(installation.backups).startswith("ok")


def test_a_redis_that_is_away_does_not_stop_work(settings):
    assert said(surroundings.redis_server).startswith("ok")
    settings.REDIS_URL = f"redis://127.0.0.1:{free_port()}"
    assert said(surroundings.redis_server).startswith("warning: Redis cannot be reached")


@pytest.mark.parametrize(("status", "words"), [(200, "ok"), (301, "X-Forwarded-Proto"), (400, "pass Host on")])
def test_what_the_proxy_answers(settings, monkeypatch, status, words):
    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        settings.AGENTFLOW_URL = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("AGENTFLOW_URL", settings.AGENTFLOW_URL)
        assert words in said(surroundings.address)
    assert "does not answer from here" in said(surroundings.address)
