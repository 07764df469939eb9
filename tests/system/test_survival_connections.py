"""What counts as an outage of the database, so that processes wait it out and drop nothing."""

import threading
from datetime import timedelta

import pytest
from django.db import connection, transaction

from agentflow.engine import scheduler
from audit import clock
from audit.database.outages import DATABASE_LOST
from tests.support import storage
from tests.support.waiting import in_background, until


def execute(statement, *values):
    with connection.cursor() as cursor:
        cursor.execute(statement, values)
        return cursor.rowcount


def test_a_database_that_has_turned_read_only_is_an_outage_and_the_next_try_connects_afresh(database):
    execute("SET default_transaction_read_only = on")

    with pytest.raises(DATABASE_LOST, match="read-only"):
        execute("DELETE FROM engine_process")

    connection.close()
    for _ in range(connection.pool.max_size):
        assert execute("DELETE FROM engine_process") == 0
        connection.close()


def test_a_transaction_that_was_ended_for_standing_idle_is_an_outage(database):
    def stand_idle():
        execute("SET LOCAL idle_in_transaction_session_timeout = 1")
        pid = connection.connection.info.backend_pid
        until(lambda: not in_background(lambda: execute("SELECT FROM pg_stat_activity WHERE pid = %s", pid)).result())
        clock.now()

    with pytest.raises(DATABASE_LOST), transaction.atomic():
        stand_idle()


def test_after_the_database_was_frozen_workers_get_time_to_renew_before_anything_is_reaped(
    database, settings, monkeypatch
):
    settings.AGENTFLOW_LEASE = timedelta(seconds=0.2)
    reaps, stop = [], threading.Event()
    monkeypatch.setattr(scheduler, "do_what_is_due", lambda now, reaping: reaps.append(reaping))
    serving = in_background(lambda: scheduler.serve(stop))
    try:
        until(lambda: True in reaps, "reaping to begin")
        storage.set_clock("statement_timestamp() FROM pg_sleep(0.2)")
        until(lambda: not reaps[-1], "reaping to pause", 10)
        storage.set_clock("statement_timestamp()")
        until(lambda: reaps[-1], "reaping to go on")
    finally:
        stop.set()
        serving.result(30)
