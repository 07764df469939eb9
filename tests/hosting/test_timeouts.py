"""A process's timeouts and long locks hold for its own transactions, and leave nothing behind in a session."""

from contextlib import contextmanager
from datetime import timedelta

import psycopg
import pytest
from django.db import OperationalError, connection, transaction
from psycopg.errors import LockNotAvailable

from agentflow.engine.models import Process
from agentflow.site.database import timeouts
from audit.database.turns import turn
from tests.support.waiting import in_background, until

BOTH = "SELECT current_setting('lock_timeout'), current_setting('idle_in_transaction_session_timeout')"


@pytest.fixture
def limit(database):
    yield timeouts.limit
    timeouts.limit()


def ask(statement, *values):
    with connection.cursor() as cursor:
        cursor.execute(statement, values or None)
        return cursor.fetchone() if cursor.description else cursor.rowcount


@contextmanager
def round_trips(file):
    """As the wire shows them: the server ends each answer by saying that it is ready."""
    counted = []
    connection.ensure_connection()
    with file.open("w") as trace:
        connection.connection.pgconn.trace(trace.fileno())
        yield counted
        connection.connection.pgconn.untrace()
    counted.append(file.read_text().count("ReadyForQuery"))


def run_many():
    with connection.cursor() as cursor:
        cursor.executemany("SELECT %s", [[1], [2]])


def copy_out():
    with connection.cursor() as cursor, cursor.copy("COPY (SELECT 1) TO STDOUT") as copy:
        list(copy)


def fail_in_a_savepoint():
    with pytest.raises(LookupError), transaction.atomic():
        raise LookupError


@pytest.mark.parametrize(
    "first",
    [
        lambda: None,
        lambda: ask("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"),
        lambda: list(Process.objects.iterator()),
        run_many,
        copy_out,
        fail_in_a_savepoint,
    ],
)
def test_a_transaction_has_them_however_it_begins_and_the_session_does_not_keep_them(limit, first):
    limit(lock_timeout=timedelta(seconds=0.25), idle_in_transaction_session_timeout=timedelta(seconds=15))
    with transaction.atomic():
        first()
        assert ask(BOTH) == ("250ms", "15s")
    limit()
    assert ask(BOTH) == ("0", "0")


def test_a_lone_statement_gives_up_on_a_lock_and_otherwise_answers_as_usual(limit, variables):
    limit(lock_timeout=timedelta(milliseconds=20))
    assert (ask("SELECT %s", "100%"), ask("DELETE FROM engine_process"), ask(BOTH)[0]) == (("100%",), 0, "20ms")
    ask("VACUUM engine_process")
    with psycopg.connect(variables["DATABASE_URL"]) as frozen:
        frozen.execute("LOCK engine_process")
        with pytest.raises(OperationalError) as refusal:
            Process.objects.update(busy=0)
    assert isinstance(refusal.value.__cause__, LockNotAvailable)


def test_they_cost_no_round_trip(limit, tmp_path):
    limit(lock_timeout=timedelta(seconds=1), idle_in_transaction_session_timeout=timedelta(seconds=15))
    with round_trips(tmp_path / "trace") as lone:
        ask("SELECT 1")
    with round_trips(tmp_path / "trace") as with_begin_and_commit, transaction.atomic():
        ask("SELECT 1")
    assert (lone, with_begin_and_commit) == ([1], [3])


def test_iterating_outside_a_transaction_leaves_no_cursor_in_the_session(cast):
    assert cast.reviewer != cast.operator
    accounts = type(cast.reviewer).objects.iterator(1)
    next(accounts)
    assert ask("SELECT count(*) FROM pg_cursors") == (0,)


def test_a_turn_is_one_process_s_until_it_ends_and_whoever_waits_holds_up_no_index(database):
    def wait_for_it():
        with turn("a sample task", wait=True) as is_ours:
            return is_ours

    with turn("a sample task", wait=False) as first, turn("a sample task", wait=False) as second:
        waiting = in_background(wait_for_it)
        until(lambda: ask("SELECT count(*) FROM pg_stat_activity WHERE query = 'ROLLBACK'")[0], "it to be turned down")
        ask("CREATE INDEX CONCURRENTLY sample_index ON engine_process (name)")
        ask("DROP INDEX sample_index")
        assert (first, second, waiting.done()) == (True, False, False)
    assert waiting.result(30)
