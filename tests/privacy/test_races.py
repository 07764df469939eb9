"""Each race is forced both ways: one side holds its transaction open until the other waits for a lock."""

import pytest
from django.db import transaction

from agentflow.engine import revealing, signals
from agentflow.engine.models import Run
from agentflow.engine.repairs import forks, retrying, rollback
from agentflow.engine.transition import IllegalTransition, changing
from agentflow.privacy import finishing, holds, ordering, planning
from agentflow.privacy.errors import Changed
from approvals.inbox import comments
from approvals.models import Obligation
from audit.encryption.cipher import Erased
from audit.verification import verify
from tests.privacy.erasing import define_note, define_parent, erase, erased, order
from tests.support.refunds import define_refund
from tests.support.waiting import in_background, until_blocked

RIVALS = {
    "retry": lambda run: retrying.retry(run.id, "sample-operator"),
    "fork": lambda run: forks.fork(run.id, 1, "sample-operator"),
    "rollback": lambda run: rollback.request(run.id, "sample-operator"),
    "signal": lambda run: signals.send(run.id, "go", "private", "sample-operator"),
}


def race(first, second):
    """The exception of the second, which began before the first had committed."""
    with transaction.atomic():
        first()
        later = in_background(second)
        until_blocked()
    return later.exception(30)


@pytest.mark.parametrize("rival", [*RIVALS.values(), lambda run: holds.place(run, "Matter 1", "sample-admin")])
def test_whatever_gets_in_first_stops_the_erasure(engine, rival):
    run = engine.start(define_note(), {"fails": True})
    code = planning.plan_for(run).code
    assert isinstance(race(lambda: rival(run), lambda: ordering.order(run, code, "Why", "sample-admin")), Changed)
    assert not Run.objects.exclude(erased_at=None)


@pytest.mark.parametrize("rival", RIVALS)
def test_whatever_comes_second_is_told_of_the_erasure(engine, rival):
    run = engine.start(define_note(), {"fails": True})
    assert isinstance(race(lambda: order(run), lambda: RIVALS[rival](run)), Erased)
    assert Run.objects.count() == 1
    verify()


@pytest.mark.parametrize("rival", ["fork", "rollback"])
def test_a_parent_cannot_be_taken_up_again_while_its_child_is_being_erased(engine, rival):
    parent = engine.start(define_parent(define_note()))
    assert isinstance(race(lambda: order(parent.children.get()), lambda: RIVALS[rival](parent)), IllegalTransition)


@pytest.mark.parametrize(
    "write",
    [
        lambda asked, reviewer: comments.add(asked, reviewer, "Late"),
        lambda asked, reviewer: revealing.record(asked.trail_id, reviewer.username, ["order"]),
    ],
    ids=["comment", "reveal"],
)
def test_a_key_that_was_read_before_a_wait_for_the_lock_writes_nothing(engine, cast, write):
    run, reviewer = engine.approve(engine.start(define_refund().workflow), cast.reviewer), cast.reviewer
    asked = Obligation.objects.get()
    erasure = order(run)
    assert isinstance(race(lambda: finishing.finish(erasure.id), lambda: write(asked, reviewer)), Erased)
    assert verify().erased_trails == 1


def test_it_takes_locks_in_the_engines_order(engine):
    parent = engine.start(define_parent(define_note()))
    undoing = engine.work(rollback.request(parent.id, "sample-operator"))
    with changing(undoing.id):
        erasing = in_background(lambda: erase(parent))
        until_blocked()
        for run in (parent.children.get(), parent):
            Run.objects.select_for_update(nowait=True).get(id=run.id)
    erasing.result(30)
    assert erased(parent, undoing) == [True, True]
