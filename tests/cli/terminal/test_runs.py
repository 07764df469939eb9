import json
import subprocess
import sys

import pytest

from agentflow import NotDone
from agentflow.accounts import tokens
from agentflow.cli.arguments import obligations, runs
from agentflow.engine.models import Run
from agentflow.engine.repairs import batches
from agentflow.engine.statuses import Status
from agentflow.workflow.definition import workflows
from approvals import models as approvals
from audit.models import Event
from tests.interfaces.conftest import listener, refund
from tests.privacy.erasing import erase
from tests.support.refunds import SMALL, answering, define_refund

__all__ = ["listener", "refund"]


def test_help_loads_no_django_and_its_choices_are_the_real_ones():
    code = "import sys; from agentflow.cli.arguments import parser; parser(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "agentflow.cli.arguments.runs" in loaded and {"django", "pydantic", "rich"}.isdisjoint(loaded)
    assert set(runs.STATUSES) == set(Status.values)
    assert (list(obligations.STATUSES), list(obligations.KINDS)) == (approvals.Status.values, approvals.Kind.values)


@pytest.mark.parametrize("who", ["auditor", "operator", "agent"])
def test_json_is_what_the_api_gives_that_account(engine, cast, agentflow, api, refund, who):
    engine.start(refund.workflow, SMALL)
    own = engine.start(refund.workflow, started_by=f"sample-{who}")
    by = getattr(cast, who)
    assert agentflow("runs", "list", "--json", by=by).items == api(who).get("/runs").body["items"]
    assert agentflow("runs", "show", own.id, "--json", by=by).items == [api(who).get(f"/runs/{own.id}").body]
    asked = agentflow("obligations", "list", "--json", by=by).items
    assert asked == api(who).get("/obligations").body["items"] and len(asked) == (who != "operator")


def test_an_operator_reads_no_state_and_the_owner_does(engine, cast, agentflow, refund):
    run = engine.start(refund.workflow, {"comment": "SECRET"})
    shown = agentflow("runs", "show", run.id).out
    assert "SECRET" in shown and "an approval" in shown and "owner started refund" in shown
    assert str(engine.pending(run)[0].id)[:8] in shown
    assert "SECRET" not in agentflow("runs", "show", run.id, by=cast.operator).out


def test_filters_and_pages(engine, agentflow, refund, listener):
    assert "There is no run" in agentflow("runs", "list").out
    engine.start(refund.workflow, SMALL, key="old")
    engine.move_clock(days=1)
    engine.start(refund.workflow, {"order": "Blue hat"}, key="hat", labels={"customer": "acme"})
    engine.start(listener, key="ear", started_by="sample-agent")

    def keys(*words):
        return [each["key"] for each in agentflow("runs", "list", "--json", *words).items]

    assert keys("--status", "Waiting") == keys("--since", "12h") == ["ear", "hat"]
    assert keys("--label", "customer=acme") == keys("--search", "HAT blue") == keys("--key", "hat") == ["hat"]
    assert keys("--workflow", "listener") == keys("--started-by", "sample-agent") == ["ear"]
    assert keys("--since", "2000-01-01") == ["ear", "hat", "old"]
    first = agentflow("runs", "list", "--limit", 2)
    assert [line.split()[1] for line in first.out.splitlines()] == ["WORKFLOW", "listener", "refund"]
    engine.start(listener, key="newer")
    assert keys(*first.err.split()[-2:]) == ["old"]
    assert agentflow("runs", "list", "--workflow", "").status == 2


def test_a_run_is_named_by_short_id_key_or_address_and_never_by_a_guess(engine, agentflow, refund, listener):
    run = engine.start(refund.workflow, key="ticket-1")
    for name in (str(run.id)[:8].upper(), "ticket-1", f"https://agentflow.example{run.get_absolute_url()}"):
        assert agentflow("runs", "show", name, "--json").items[0]["id"] == str(run.id)
    for key in ("ticket-1", str(run.id)[:8], str(run.id)):
        engine.start(listener, key=key)
    for name in ("ticket-1", str(run.id)[:8]):
        assert "names more than one" in agentflow("runs", "cancel", name).err
    assert "No run has the id or key 'nothing'" in agentflow("runs", "cancel", run.id, "nothing").err
    assert not Run.objects.filter(status="cancelled").exists()
    assert agentflow("runs", "pause", "ticket-1", "--workflow", "refund").status == 0
    assert agentflow("runs", "cancel", run.id).out == f"{str(run.id)[:8]} is cancelled at review.\n"


def test_steering_is_recorded_under_its_caller_and_one_refusal_stops_no_other(engine, cast, agentflow, refund):
    ended, waiting = engine.start(refund.workflow, SMALL), engine.start(refund.workflow)
    paused = agentflow("runs", "pause", ended.id, waiting.id, by=cast.operator)
    assert paused.status == 1 and "completed cannot become paused" in paused.err
    assert agentflow("runs", "resume", waiting.id, "--json").items[0]["status"] == "waiting"
    acted = Event.objects.filter(kind__in=["run.paused", "run.resumed"]).order_by("seq")
    assert [each.actor for each in acted] == ["sample-operator", "owner"]


def test_a_token_is_held_to_its_roles_and_scopes_and_a_bad_one_is_not_the_owner(engine, cast, agentflow, refund):
    run, reading = engine.start(refund.workflow), tokens.issue(cast.operator, scopes=["runs:read"])
    for caller, why in [
        ({"by": cast.auditor}, "takes the operator role"),
        ({"by": cast.agent}, "not for sample-agent to see"),
        ({"token": reading}, "lacks the scope runs:operate"),
        ({"token": "af_nothing"}, "is not valid"),
        ({"token": ""}, "is empty"),
    ]:
        assert why in agentflow("runs", "cancel", run.id, **caller).err
        assert agentflow("runs", "retry", "--all", **caller).status == 1
    assert engine.fresh(run).status == "waiting"


def test_all_failed_runs_that_match_are_retried_however_many(engine, agentflow, monkeypatch):
    monkeypatch.setattr(batches, "MOST_AT_A_TIME", 2)
    refund = define_refund(bank=answering(*[NotDone("Closed.")] * 4, "receipt"), failed=None)
    for customer in ("acme", "acme", "acme", "other"):
        run = engine.start(refund.workflow, SMALL, labels={"customer": customer})
    assert "A call was refused: Closed." in agentflow("runs", "show", run.id).out
    assert "or give --all" in agentflow("runs", "retry", "--cause", "not_done").err
    [told] = agentflow("runs", "retry", "--all", "--cause", "not_done", "--label", "customer=acme", "--json").items
    assert (len(told["retried"]), told["refused"], engine.work(run).status) == (3, [], "failed")
    assert agentflow("runs", "retry", run.id).status == 0 and engine.work(run).status == "completed"


def test_a_signal_arrives_exactly_and_only_where_it_can_be_checked(engine, agentflow, listener):
    run, other = engine.start(listener), engine.start(listener)
    assert "not valid JSON" in agentflow("runs", "signal", run.id, "go", "{").err
    assert agentflow("runs", "signal", run.id, "go", json.dumps({"big": 10**30})).status == 0
    assert engine.work(run).read_state().value["anything"] == {"big": 10**30}
    assert "takes no more signals" in agentflow("runs", "signal", run.id, "go").err
    workflows.entries.clear()
    assert "is not loaded here" in agentflow("runs", "signal", other.id, "go").err


def test_what_was_erased_is_shown_as_such(engine, cast, agentflow, refund):
    run = engine.start(refund.workflow)
    [asked] = engine.pending(run)
    erase(engine.approve(run, cast.reviewer))
    assert "Its state was erased" in agentflow("runs", "show", run.id).out
    assert "approved approval, erased" in agentflow("obligations", "show", asked.id).out
    assert "was erased" in agentflow("runs", "retry", run.id).err
