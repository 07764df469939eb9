"""The stop switch from a terminal."""

import pytest

from agentflow.accounts import tokens
from agentflow.engine import presence
from agentflow.engine.models import Stop
from agentflow.engine.obstacles import stops
from audit.models import Event
from tests.support.refunds import SMALL, define_refund


@pytest.mark.parametrize("covers", [["--everything"], ["--workflow", "refund"], ["--action", "pay_back"]])
def test_a_call_is_held_while_the_switch_is_on_and_made_once_afterwards(engine, cast, agentflow, covers):
    refund = define_refund()
    [placed] = agentflow("switch", "on", *covers, "--reason", "The bank\x1b[2J is down", "--json").items
    engine.start(refund.workflow, SMALL)
    assert "by owner" in agentflow("switch", "on", *covers, by=cast.operator).out, "It was on already."
    assert (agentflow("switch", "list", "--json").items, refund.calls) == ([placed | {"runs_held": 1}], [])
    assert "The bank⟨U+001B⟩[2J is down" in agentflow("switch", "list").out

    [lifted] = agentflow("switch", "off", *covers, "--json", by=cast.admin).items
    engine.work()
    assert (lifted["id"], lifted["lifted_by"], len(refund.calls)) == (placed["id"], "sample-admin", 1)
    assert "is off" in agentflow("switch", "list").out
    told = Event.objects.filter(kind__startswith="stop.").order_by("id").values_list("kind", "actor")
    assert list(told) == [("stop.placed", "owner"), ("stop.lifted", "sample-admin")]


def test_it_takes_the_permission_and_the_scope(cast, agentflow):
    define_refund()
    stop, reading = stops.place("x"), tokens.issue(cast.operator, scopes=["runs:read"])
    for words in (["on", "--action", "pay_back"], ["off", "--everything"]):
        assert "takes the operator or the admin role" in agentflow("switch", *words, by=cast.auditor).err
        assert "lacks the scope runs:operate" in agentflow("switch", *words, token=reading).err
        assert "is empty" in agentflow("switch", *words, token="").err
    assert agentflow("switch", "list", by=cast.reviewer).status == 1
    assert [each["id"] for each in agentflow("switch", "list", "--json", token=reading).items] == [str(stop.id)]


@pytest.mark.parametrize("verb", ["on", "off"])
def test_a_slip_changes_nothing(agentflow, verb):
    define_refund()
    stop = stops.place("x")
    for words in ([], ["--workflow", ""], ["--action", ""], ["--everything", "--action", "pay_back"]):
        assert agentflow("switch", verb, *words).status == 2
    misspelt = agentflow("switch", verb, "--action", "payback")
    assert misspelt.status == 1 and "payback" in misspelt.err
    assert list(stops.in_force()) == [stop]


def test_lifting_names_what_stays_on_and_never_lifts_the_stop_of_a_restore(agentflow):
    restore = stops.record(Stop(is_for_restore=True), "system")
    agentflow("switch", "on", "--everything")
    lifted = agentflow("switch", "off", "--everything")
    assert lifted.status == 0 and "still on for everything, after a restore" in lifted.err
    refused = agentflow("switch", "off", "--everything")
    assert refused.status == 1 and "An admin must first settle" in refused.err
    assert list(stops.in_force()) == [restore]


def test_code_that_does_not_load_here_is_stopped_by_the_name_that_a_worker_gave(agentflow, monkeypatch, tmp_path):
    (broken := tmp_path / "broken_flows.py").write_text("raise RuntimeError('A bad release')")
    monkeypatch.setenv("AGENTFLOW_WORKFLOWS", str(broken))
    presence.Presence(presence.WORKER).beat(workflows=["shop:1"])
    assert agentflow("switch", "on", "--workflow", "shop").status == 0
    assert agentflow("switch", "on", "--everything").status == 0
    assert "A bad release" in agentflow("switch", "on", "--workflow", "other").err
