"""Among many runs, what happens at every step, decision, tick and page finds its rows by an index."""

import itertools
import re
import uuid

import pytest
from django.db import IntegrityError, OperationalError, connection, transaction
from django.db.models import QuerySet

from agentflow.engine import scheduler
from agentflow.engine.worker.crew import Crew
from agentflow.site.database import preparing
from approvals import deciding
from approvals.inbox import similar
from audit import clock
from audit.database import repeating
from audit.seals import sealing
from benchmarks import year
from tests.support.refunds import define_refund

LARGE = "engine_run|engine_effect|approvals_obligation|approvals_decision|audit_event"
RUNS = 4000


def rows_of(sql, values=None):
    with connection.cursor() as cursor:
        return cursor.execute(sql, values).fetchall()


def scans_in(plan):
    return re.findall(rf"Seq Scan on (?:{LARGE})\b", "\n".join(line for (line,) in plan))


def test_no_hot_statement_reads_a_whole_table(engine, cast, client, monkeypatch):
    # It would be right to read them all if it wanted most of them.
    monkeypatch.setattr(similar, "_SEARCHED", 10)
    year.fill(RUNS, cast.reviewer, more_pending=0.3)
    refund, sent = define_refund().workflow, []

    def note(execute, sql, values, *more):
        sent.append((sql, values))
        return execute(sql, values, *more)

    client.force_login(cast.reviewer)
    with connection.execute_wrapper(note):
        run = engine.advance(engine.start(refund, work=False))
        [asked] = engine.pending(run)
        for address in ("/inbox/", f"{asked.get_absolute_url()}?from=inbox"):
            assert client.get(address).status_code == 200
        engine.decide(asked, cast.reviewer)
        assert engine.advance(run).status == "completed"
        scheduler.do_what_is_due(clock.now(), reaping=True)
        Crew(engine.leases, 1).look_for_work()
        sealing.seal()
    statements = [each for each in sent if re.match(r"\s*\(?(SELECT|WITH|UPDATE)", each[0])]
    assert len(statements) > 40
    assert [sql for sql, values in statements if scans_in(rows_of(f"EXPLAIN {sql}", values))] == []


def test_the_scheduler_joins_no_large_table(database):
    """Only with hundreds of thousands of rows would the planner begin at that end, and read it all at every tick."""
    due = [str(each.query) for each in vars(scheduler._Due).values() if isinstance(each, QuerySet)]
    assert len(due) > 10 and [sql for sql in due if re.search(f'JOIN "(?:{LARGE})"', sql)] == []


def test_a_decision_takes_few_statements(engine, cast, django_assert_max_num_queries):
    [asked] = engine.pending(engine.start(define_refund().workflow))
    reviewer = cast.reviewer
    with django_assert_max_num_queries(15):
        deciding.decide(asked.id, reviewer, "approve", asked.digest)


def test_a_start_takes_the_time_and_one_statement(engine, django_assert_num_queries):
    refund = define_refund().workflow
    with django_assert_num_queries(len(["the time", "the rows"])):
        engine.start(refund, work=False)


@pytest.mark.usefixtures("database")
class TestPreparedStatements:
    def test_one_is_planned_once_and_again_as_its_table_may_have_grown(self, monkeypatch):
        monkeypatch.setattr(preparing, "USES_OF_A_PLAN", 50)
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("CREATE TEMPORARY TABLE tiny ON COMMIT DROP AS SELECT 1 AS id")
            cursor.execute("CREATE INDEX ON tiny (id); ANALYZE tiny")
            sql = f"SELECT id FROM tiny WHERE id = %s -- {uuid.uuid4()}"
            assert repeating.fetch(sql, [1]) == [(1,)]
            [(name,)] = rows_of("SELECT name FROM pg_prepared_statements WHERE statement LIKE %s", [f"%{sql[-36:]}"])
            cursor.execute("INSERT INTO tiny SELECT generate_series(2, 20000)")
            for number in range(1, 51):
                assert repeating.fetch(sql, [number]) == [(number,)]
            assert "Seq Scan" not in str(rows_of(f"EXPLAIN EXECUTE {name}(1)"))

    def test_only_so_many_are_kept(self):
        with transaction.atomic():
            for number in itertools.chain(range(preparing.MOST_KEPT + 5), [0]):
                assert repeating.fetch(f"SELECT {number} + %s::int, '100%%'", [1]) == [(number + 1, "100%")]
            assert rows_of("SELECT count(*) FROM pg_prepared_statements") == [(preparing.MOST_KEPT,)]

    def test_values_come_back_as_a_cursor_gives_them(self):
        sql = "SELECT %s::text, %s::bytea, %s::uuid, %s::timestamptz, %s::text[], %s::bigint, %s::bool, %s::text"
        values = ["'é$1%s\\", b"\0\xff", uuid.uuid4(), clock.now(), ["a,b", '"'], 2**62, False, None]
        assert repeating.fetch(sql, values) == rows_of(sql, values) == [tuple(values)]

    def test_errors_are_djangos_and_the_first_statement_is_in_its_transaction(self):
        @transaction.atomic
        def insert_twice():
            for _ in range(2):
                repeating.fetch("INSERT INTO audit_sealer VALUES (%s, '[]', '', '')", [7])

        with pytest.raises(IntegrityError):
            insert_twice()
        assert rows_of("SELECT id FROM audit_sealer WHERE id = 7") == []
        with pytest.raises(OperationalError):
            repeating.fetch("SELECT pg_terminate_backend(pg_backend_pid())")
        connection.close()
        assert repeating.fetch("SELECT 1") == [(1,)]
