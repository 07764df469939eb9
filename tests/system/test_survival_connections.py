"""What counts as an outage of the database, so that processes wait it out and drop nothing."""

import base64
import hashlib
import random
import threading
from contextlib import closing
from datetime import timedelta
from functools import partial

import pytest
from django.db import close_old_connections, connection, transaction
from psycopg_pool import ConnectionPool

from agentflow.engine import scheduler
from agentflow.site.database import spare
from audit import clock
from audit.database import repeating
from audit.database.outages import DATABASE_LOST, TooLarge
from tests.support import storage
from tests.support.refunds import SMALL, define_refund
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


def backend():
    with closing(connection):
        return repeating.fetch("SELECT pg_backend_pid()")[0][0]


def test_the_connection_that_came_back_last_is_lent_again_until_the_pool_is_due_to_see_it(database, monkeypatch):
    connection.close()
    connection.close_pool()
    monkeypatch.setattr(spare, "LONGEST_AWAY_SECONDS", 3600)

    assert len({backend() for _ in range(5)}) == 1
    assert connection.pool.get_stats()["requests_num"] == 1

    connection.close_pool()
    monkeypatch.setattr(spare, "LONGEST_AWAY_SECONDS", 0)
    assert all(backend() for _ in range(5))
    assert connection.pool.get_stats()["requests_num"] == 5


def test_a_connection_is_not_kept_from_someone_who_waits_for_it(database, monkeypatch):
    monkeypatch.setattr(spare, "LONGEST_AWAY_SECONDS", 3600)
    with ConnectionPool(kwargs=connection.get_connection_params(), min_size=1, max_size=1, timeout=5) as pool:
        front = spare.Spare(pool)
        only = front.borrow()
        waiting = in_background(front.borrow)
        until(lambda: pool.get_stats()["requests_waiting"], "the other to wait")

        front.hand_back(only)

        assert waiting.result() is only
        pool.putconn(only)


def test_a_connection_that_comes_back_in_a_transaction_is_rolled_back_before_it_is_lent_again(database):
    execute("BEGIN; CREATE TABLE half_made ()")
    connection.close()

    assert repeating.fetch("SELECT to_regclass('half_made')") == [(None,)]


def test_plans_are_kept_although_the_first_transaction_was_rolled_back(database):
    connection.close()
    connection.close_pool()
    with transaction.atomic():
        execute("SELECT")
        clock.now()
        transaction.set_rollback(True)

    assert repeating.fetch("SHOW plan_cache_mode") == [("force_generic_plan",)]


def test_a_request_for_more_groups_than_can_be_indexed_fails_its_run_and_is_no_outage(engine):
    groups = [hashlib.sha512(bytes([each])).hexdigest() for each in range(40)]

    run = engine.start(define_refund(asking={"reviewers": groups}).workflow)

    assert (run.status, run.cause) == ("failed", "limit")
    assert "very many groups" in run.ending["message"]


@pytest.mark.parametrize("length", [3_000, 9_000])
def test_only_a_row_too_large_for_its_index_is_told_from_an_outage(database, length):
    execute("CREATE TEMPORARY TABLE IF NOT EXISTS named (name text PRIMARY KEY)")
    with pytest.raises(TooLarge):
        execute("INSERT INTO named VALUES (%s)", base64.b64encode(random.Random(0).randbytes(length)).decode()[:length])
    with pytest.raises(DATABASE_LOST, match="wraparound"):
        execute("DO $$ BEGIN RAISE program_limit_exceeded USING MESSAGE = 'wraparound'; END $$")
    execute("DROP TABLE named")


def test_a_script_whose_connection_was_cut_fails_once_and_then_starts_runs_again(database):
    start = partial(define_refund().workflow.start, SMALL)
    start()
    pid = connection.connection.info.backend_pid
    in_background(lambda: execute("SELECT pg_terminate_backend(%s, 10000)", pid)).result()

    with pytest.raises(DATABASE_LOST):
        start()

    assert start().created


def test_the_end_of_a_request_drops_a_lost_connection_and_asks_for_no_other(database, monkeypatch):
    with pytest.raises(DATABASE_LOST):
        execute("SELECT pg_terminate_backend(pg_backend_pid())")

    with monkeypatch.context() as during:
        during.setattr(spare.Spare, "borrow", lambda _: pytest.fail("The database may still be away."))
        close_old_connections()

    assert connection.connection is None
