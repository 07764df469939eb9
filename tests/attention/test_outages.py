"""What the pages tell an operator of a lost worker, and of a deploy that cannot carry old runs on."""

from datetime import timedelta

from agentflow.engine import controls, presence
from agentflow.engine.worker import claiming
from agentflow.workflow.definition import workflows
from tests.attention.scenes import beat, define_shop, only_line


def test_a_worker_that_others_have_replaced_is_still_told_of(engine, cast, visitor):
    operator = visitor(cast.operator)
    beat()
    assert "fell silent" not in operator.read("/dashboard/")
    engine.move_clock(seconds=30)
    for role in (presence.WORKER, presence.SCHEDULER):
        presence.Presence(role).beat(hearing=True)
    words = operator.read("/dashboard/")
    assert "Work is flowing" in words and "2 processes fell silent in the last hour" in words


def test_a_running_run_says_when_its_worker_has_fallen_silent(engine, cast, visitor, settings):
    run, operator = engine.start(define_shop().workflow, work=False), visitor(cast.operator)
    assert claiming.claim(run.id, None)

    def is_said():
        return "Its worker has fallen silent" in operator.read(run.get_absolute_url())

    beat()
    assert not is_said()
    beat(worker=False)
    assert is_said()
    engine.move_clock(seconds=(settings.AGENTFLOW_LEASE + timedelta(seconds=1)).total_seconds())
    beat()
    assert is_said(), "Another worker is alive, but this one's lease has ended."


def test_runs_that_new_code_cannot_carry_on_are_warned_of_and_then_hold_up_the_flow(engine, cast, visitor):
    run, operator = engine.start(define_shop().workflow, work=False), visitor(cast.operator)
    controls.pause(run.id, "x")
    del workflows.entries["shop", 1]
    define_shop(version=2)
    beat(workflows=["shop:1", "shop:2"])
    assert "has no migration" not in operator.read(run.get_absolute_url())
    beat()
    assert "version 2 has no migration from it" in operator.read(run.get_absolute_url())

    assert engine.work(controls.resume(run.id, "x")).cause == "no_migration"
    line = only_line()
    assert "retry" not in line.remedy
    assert "Some work is not flowing The workers' code cannot carry on 1 run of shop" in operator.read("/dashboard/")
    listing = operator.read(line.links[0].address)
    assert "Cancel the run" in listing and "Retry" not in listing
