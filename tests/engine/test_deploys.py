from datetime import timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel, create_model

from agentflow import DefinitionError, NotDone, Workflow, action, ask, done, spawn, wait_for
from agentflow.engine import presence, signals
from agentflow.engine.repairs import retrying
from agentflow.engine.versions import deploys, preflight
from agentflow.engine.versions.reviving import Reviver
from agentflow.workflow.actions import actions
from agentflow.workflow.definition import workflows
from audit import states
from audit.verification import verify
from tests.support.driving import Crash
from tests.support.refunds import SMALL, answering, define_refund
from tests.support.waiting import in_background


def deploy(version=1, field="total", steps=("check", "close"), bank=lambda: "paid", action_version=1, **options):
    """Load a build in place of the last. Its run doubles its one field, asks to pay that, and notes what it knows."""
    workflows.entries.pop(("claim", version - 1), None)
    actions.entries.pop(("pay", action_version - 1), None)
    first, last = steps
    pay = action(name="pay", version=action_version)(lambda amount: bank())
    claim = Workflow(
        "claim", state=create_model("Claim", **{field: (Decimal, "1.10")}), start=first, version=version, **options
    )

    @claim.step(name=first, to=last)
    def check(state, ctx):
        setattr(state, field, Decimal(getattr(state, field)) * 2)
        ways = dict.fromkeys(("approved", "rejected", "timed_out"), last)
        return ask(pay.call(getattr(state, field)), title="Pay", reviewers="finance", timeout=timedelta(days=9), **ways)

    claim.step(name=last)(lambda state, ctx: done(f"{version} {state.model_dump(mode='json')} {ctx.result}"))
    return claim


def rename(old, new):
    def migration(fields):
        fields[new] = fields.pop(old)

    return migration


def second_build(**options):
    claim = deploy(2, "amount", ("review", "finish"), **options)
    claim.migrate_from(1, state=rename("total", "amount"), steps={"check": "review", "close": "finish"})
    claim.check()
    return claim


def another_worker_has(**loaded):
    presence.Presence(presence.WORKER).beat(**loaded)


def obstacles():
    return [(each.cause, each.message) for _, each in preflight.survey(preflight.live_runs()) if each]


def approve(engine, run, cast):
    engine.decide(engine.pending(run)[0], cast.reviewer)
    return engine.advance(run)


def test_a_waiting_run_is_migrated_with_its_state_its_steps_and_its_approval(engine, cast):
    run = engine.start(deploy())
    second_build()
    assert obstacles() == []
    run = approve(engine, run, cast)
    assert (run.version, run.step, run.ending) == (2, "finish", {"note": "2 {'amount': '2.20'} paid"})
    assert list(states.state_at(run, 1).value) == ["total"]
    verify()


def test_migrations_chain(engine, cast):
    run = engine.start(deploy())
    second_build()
    third = deploy(3, "sum", ("review", "end"))
    third.migrate_from(2, state=lambda fields: {"sum": fields["amount"]}, steps={"finish": "end"})
    third.migrate_from(1, state=rename("total", "amount"), steps={"check": "review", "close": "finish"})
    assert approve(engine, run, cast).ending == {"note": "3 {'sum': '2.20'} paid"}


def test_a_run_keeps_its_version_while_any_live_worker_has_it(engine, cast):
    run = engine.start(deploy())
    another_worker_has(**deploys.loaded())
    second_build()
    assert (approve(engine, run, cast).status, deploys.claimable().count()) == ("ready", 0)
    engine.move_clock(seconds=9)
    assert (deploys.claimable().count(), engine.advance(run).status) == (1, "completed")


def test_an_old_worker_never_takes_a_newer_run(engine):
    run = engine.start(second_build(), work=False)
    del workflows.entries["claim", 2]
    deploy()
    assert (engine.advance(run).seq, obstacles()[0][1]) == (1, "Version 2 of 'claim' is newer than any that is loaded.")


@pytest.mark.parametrize(
    ("migration", "says"),
    [
        (None, "has no migrate_from(1)"),
        ({"state": rename("total", "amount"), "steps": {"check": "review"}}, "has no step 'close'"),
        ({"steps": {"close": "finish", "check": "review"}}, "total: The stored state has this field"),
        ({"state": rename("secret", "amount"), "steps": {"close": "finish", "check": "review"}}, "raised KeyError"),
        (
            {"state": lambda fields: {"amount": "many"}, "steps": {"close": "finish", "check": "review"}},
            "amount: Input should",
        ),
    ],
)
def test_a_run_with_no_migration_stops_whole_and_goes_on_by_itself_once_there_is_one(engine, cast, migration, says):
    paid = []
    run = engine.start(deploy())
    before = run.read_state()
    lacking = deploy(2, "amount", ("review", "finish"), bank=lambda: paid.append(1))
    if migration:
        lacking.migrate_from(1, **migration)
    assert says in obstacles()[0][1]
    run = approve(engine, run, cast)
    assert (run.cause, says in run.ending["message"], run.version, run.read_state(), paid) == (
        "no_migration",
        True,
        1,
        before,
        [],
    )
    Reviver().look()
    assert engine.fresh(run).seq == run.seq

    second_build()
    Reviver().look()
    assert engine.advance(run).ending == {"note": "2 {'amount': '2.20'} paid"}


def test_a_step_that_was_renamed_without_a_migration_is_foreseen_and_stops_the_run(engine, cast):
    run = engine.start(deploy())
    deploy(steps=("check", "finish"))
    assert obstacles() == [("no_migration", "Version 1 of 'claim' has no step 'close'.")]
    assert approve(engine, run, cast).cause == "no_migration"
    second_build(bank=lambda: "paid twice")
    Reviver().look()
    assert engine.advance(run).ending == {"note": "2 {'amount': '2.20'} paid"}


def test_a_step_that_runs_again_after_a_migration_finds_the_state_as_it_first_did(engine, cast):
    run = engine.start(deploy())
    second_build(bank=lambda: answering(NotDone())([1]))
    assert approve(engine, run, cast).cause == "not_done"
    retrying.retry(run.id, "sample-operator")
    assert engine.pending(engine.work(run))[0].request["arguments"] == {"amount": Decimal("2.20")}
    verify()


def test_a_call_that_was_in_flight_across_a_migration_is_not_made_again(engine, cast):
    run = approve(engine, engine.start(deploy(bank=lambda: answering(Crash())([1]))), cast)
    second_build()
    engine.after(run, seconds=16)
    assert [each.kind for each in engine.pending(engine.advance(run))] == ["in_doubt"]


def test_a_field_that_was_removed_deep_in_the_state_is_not_dropped_in_silence(engine):
    def build(**fields):
        flow = Workflow(
            "deep", state=create_model("Order", lines=(list[create_model("Line", **fields)], ...)), start="go"
        )
        flow.step(name="go", to="go")(lambda state, ctx: wait_for("go", then="go"))
        return flow

    run = engine.start(build(price=int, note=str), {"lines": [{"price": 1, "note": "Fragile"}]})
    build(price=int)
    signals.send(run.id, "go", None, "sample-operator")
    run = engine.work(run)
    assert (run.cause, "lines.0.note" in run.ending["message"], "lines.0.note" in obstacles()[0][1]) == (
        "no_migration",
        True,
        True,
    )


def test_a_new_version_of_an_action_never_runs_under_the_old_ones_approval(engine, cast):
    paid = []
    run = engine.start(deploy())
    deploy(action_version=2, bank=lambda: paid.append(1))
    assert obstacles()[0][0] == "changed"
    assert (approve(engine, run, cast).cause, paid) == ("changed", [])
    retrying.retry(run.id, "sample-operator")
    assert engine.pending(engine.work(run))[0].request["action_version"] == 2


def test_an_approved_call_is_left_for_the_worker_that_still_has_its_action(engine, cast):
    run = engine.start(deploy())
    another_worker_has(**deploys.loaded())
    deploy(action_version=2)
    assert (approve(engine, run, cast).status, run.effects.get().status) == ("ready", "intended")
    deploy()
    assert engine.after(run, seconds=1).status == "completed"


def test_an_unknown_attempt_at_an_action_that_has_been_replaced_goes_to_a_person(engine):
    run = engine.start(define_refund(bank=answering(Crash()), idempotent=True).workflow, SMALL)
    del actions.entries["pay_back", 1]
    newer = define_refund(idempotent=True, version=2)
    assert ([each.kind for each in engine.pending(engine.after(run, seconds=16))], newer.calls) == (["in_doubt"], [])


def test_a_parent_waits_for_a_child_that_lacks_a_migration_and_gets_results_in_the_newest_form(engine, cast):
    class Nothing(BaseModel):
        pass

    parent = Workflow("parent", state=Nothing, start="go")
    parent.step(name="go", to="end")(
        lambda state, ctx: spawn(workflows.newest()["claim"], [{}, {}], then="end", failed="end")
    )
    parent.step(name="end")(lambda state, ctx: done(ctx.error or " ".join(str(each.amount) for each in ctx.result)))
    deploy()
    run = engine.start(parent)
    first, second = run.children.order_by("ordinal")
    engine.approve(first, cast.reviewer)
    deploy(2, "amount")
    assert (approve(engine, second, cast).cause, engine.work(run).status) == ("no_migration", "waiting")
    second_build()
    Reviver().look()
    engine.advance(second)
    assert engine.work(run).ending == {"note": "2.20 2.20"}


def test_preflight_names_a_workflow_that_is_gone_and_ignores_finished_runs(engine):
    engine.start(deploy())
    engine.start(define_refund().workflow, SMALL)
    del workflows.entries["claim", 1], workflows.entries["refund", 1]
    assert obstacles() == [("no_migration", "The workflow 'claim' is not loaded.")]


def test_mistakes_in_migrations_are_reported_at_start_up():
    claim = deploy(2)
    with pytest.raises(DefinitionError, match="below its version=2"):
        claim.migrate_from(2)
    claim.migrate_from(1, steps={"old": "nowhere"})
    with pytest.raises(DefinitionError, match="renames 'old' to 'nowhere'"):
        claim.check()


def test_a_migration_that_hangs_loses_the_run(engine, cast, monkeypatch):
    monkeypatch.setattr(deploys, "MIGRATION_TIMEOUT", timedelta(microseconds=1))
    run = engine.start(deploy())
    deploy(2).migrate_from(1, state=lambda fields: in_background(engine.leases.enforce_timeouts).result())
    run = approve(engine, run, cast)
    assert (run.status, run.cause, run.version, run.effects.get().status) == ("failed", "timeout", 1, "intended")
