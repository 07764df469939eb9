"""Failed runs are grouped by their error, and a group is retried or cancelled as one."""

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from agentflow import Workflow, fail
from agentflow.attention import failures, lines
from agentflow.attention.models import Failure
from agentflow.engine import transition
from agentflow.engine.models import Run
from agentflow.engine.repairs import batches, retrying
from audit import clock
from tests.attention.scenes import Order, beat, define_shop, keys, only_line
from tests.support import storage
from tests.support.waiting import in_background, until_blocked


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Order 17 was not found.", "Order 40213 was not found."),
        ("No invoice INV-2024/7 of EUR 1,200.50", "No invoice RE9 of EUR 3"),
        ("Run 0b0f6a52-3f0e-4c53-9a55-6f1f0f3c2a11 is gone", "Run 77777777-aaaa-4c53-9a55-000000000000 is gone"),
        ("No mailbox ann@example.com", "No mailbox bob@example.org"),
        ("GET https://shop.example/a failed: <Conn at 0x7f3a>", "GET https://shop.example/b failed: <Conn at 0x1b>"),
        ("Missing ids: 1, 2, 3", "Missing  ids:\n4"),
        ("Commit deadbeefcafe is bad", "Commit a1b2c3d4e5f6 is bad"),
    ],
)
def test_errors_that_differ_only_by_ids_or_numbers_are_alike(one, other):
    assert failures.gist(one) == failures.gist(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("KeyError: 'amount'", "KeyError: 'iban'"),
        ("HTTP 401 for order 7", "HTTP 503 for order 7"),
        ("APIError: Error code: 429 - no", "APIError: Error code: 500 - no"),
        ("S3Error: denied", "OAuth2Error: denied"),
        ("Das Konto 1 ist gesperrt", "Das Konto 1 ist gelöscht"),
    ],
)
def test_errors_that_call_for_different_remedies_are_not(one, other):
    assert failures.gist(one) != failures.gist(other)


def fail_with(engine, shop, *errors):
    return [engine.start(shop.workflow, {"error": error}) for error in errors]


def statuses(runs):
    return [Run.objects.get(id=run.id).status for run in runs]


def test_a_group_is_retried_and_the_others_are_left_alone(engine, cast, visitor):
    shop, operator = define_shop(), visitor(cast.operator)
    runs = fail_with(engine, shop, "Out of stock", "Card 1 declined", "Card 22 declined", "Card 333 declined")
    runs += fail_with(engine, define_shop("other-shop"), "Card 4 declined")
    beat()
    cards, *rest = lines.current()
    assert [(line.count, line.headline) for line in (cards, *rest)] == [
        (3, "3 runs of shop failed at order"),
        (1, "1 run of shop failed at order"),
        (1, "1 run of other-shop failed at order"),
    ]
    assert "Card 1 declined The workflow gave up." in operator.read("/dashboard/")
    listed = operator.read(cards.links[0].address)
    assert "Card 22 declined" in listed and "Card 4 " not in listed and "stock" not in listed

    shop.is_open = True
    answer = operator.post(f"/dashboard/attention/failed/{cards.which}/retry", follow=True)
    engine.work()
    assert "Retried 3 runs." in operator.words(answer)
    assert statuses(runs) == ["failed", "completed", "completed", "completed", "failed"]
    assert keys() == [line.key for line in rest]


def test_a_run_that_fails_again_with_another_error_changes_its_group(engine):
    errors, flow = iter(["No stock", "No stock", "No card"]), Workflow("fickle", state=Order, start="order")
    flow.step(name="order")(lambda state, ctx: fail(next(errors)))
    run = engine.start(flow)
    first = keys()
    engine.work(retrying.retry(run.id, "x"))
    assert keys() == first
    engine.work(retrying.retry(run.id, "x"))
    assert only_line().key not in first


def test_cancelling_a_group_spares_what_failed_later_and_leaves_no_row(engine, cast, visitor, monkeypatch):
    shop, operator = define_shop(), visitor(cast.operator)
    runs = fail_with(engine, shop, "Card 1 declined", "Card 2 declined", "Card 3 declined")
    shown = only_line()
    runs += fail_with(engine, shop, "Card 4 declined")
    assert only_line().count == 4
    monkeypatch.setattr(batches, "MOST_AT_A_TIME", 2)

    def cancel():
        address = f"/dashboard/attention/failed/{shown.which}/cancel"
        return operator.words(operator.post(address, {"through": shown.latest.isoformat()}, follow=True))

    assert "Cancelled 2 runs. That leaves 2" in cancel() and "Cancelled 1 run. That leaves 1" in cancel()
    assert statuses(runs) == ["cancelled", "cancelled", "cancelled", "failed"]
    assert list(Failure.objects.values_list("run", flat=True)) == [runs[3].id]


def test_cancelling_a_group_spares_a_run_that_is_being_retried(engine):
    [run] = fail_with(engine, define_shop(), "Card 1 declined")
    group, now = only_line().which, clock.now()
    with transaction.atomic():
        transition.lock(run.id)
        cancelling = in_background(lambda: failures.cancel(group, now, "x"))
        until_blocked()
        retrying.retry(run.id, "y")
    assert (cancelling.result(30), statuses([run])) == ((0, 0), ["ready"])


def test_reading_errors_waits_for_no_lock(engine):
    locked, _ = fail_with(engine, define_shop(), "No card", "No stock")
    with transaction.atomic():
        retrying.retry(locked.id, "x")
        in_background(lambda: failures.read(10)).result(30)
    assert Failure.objects.get().group


def test_rare_errors_share_a_line_and_cost_no_further_queries(engine, cast, visitor):
    shop, operator = define_shop(), visitor(cast.operator)

    def queries():
        beat(), operator.read("/dashboard/")
        with CaptureQueriesContext(connection) as captured:
            operator.read("/dashboard/")
        return len(captured)

    fail_with(engine, shop, "No a", "No a")
    few = queries()
    fail_with(engine, shop, *(f"No {letter}" for letter in "bcdefghi"))
    assert queries() == few
    found = lines.current()
    assert [line.count for line in found] == [2, 1, 1, 1, 1, 1, 3] and found[-1].key == "failed:others"
    assert operator.read(found[-1].links[0].address).count("Retry ") == 9
    rarest = Failure.objects.latest("id").group
    assert "No i" in operator.read("/dashboard/attention/failed/", which=rarest)


def test_runs_that_are_not_yet_grouped_are_counted_all_the_same(engine, monkeypatch):
    fail_with(engine, define_shop(), *["No stock"] * 3)
    monkeypatch.setattr(lines, "_READ_IN_PASSING", 1)
    beat()
    assert [(line.count, line.which == "unread") for line in lines.current()] == [(1, False), (2, True)]


def test_a_damaged_error_has_a_group_too(engine, cast, visitor):
    fail_with(engine, define_shop(), "No stock")
    with storage.past_the_triggers() as cursor:
        cursor.execute("UPDATE engine_run SET ending_box = 'x'")
    assert only_line().count == 1 and "the record is damaged" in visitor(cast.operator).read("/dashboard/")
