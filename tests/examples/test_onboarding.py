from datetime import timedelta
from itertools import permutations

import pytest

from agentflow.examples.onboarding import onboarding
from tests.agents.provider import chat


@pytest.fixture
def person(agentflow):
    first_day = agentflow.now.date() + timedelta(days=40)
    return {"name": "Sample Hire", "email": "hire@example.com", "role": "Engineer", "first_day": first_day}


@pytest.fixture
def hire(agentflow, outside, person):
    return lambda: agentflow.start(onboarding, {"hire": "H-1", "person": person}, key="H-1")


def accounts(outside):
    return {(each.hire, each.system): each.is_open for each in outside.directory.accounts.all()}


OPEN = dict.fromkeys([("H-1", "mail"), ("H-1", "chat"), ("H-1", "code")], True)


@pytest.mark.parametrize(
    "events", list(permutations(["offer.accepted", "documents.signed", "hardware.delivered"])), ids=str
)
def test_events_may_come_in_any_order(agentflow, outside, person, events):
    run = agentflow.start(onboarding, {"hire": "H-1"})
    for event in events:
        run.signal(event, person if event == "offer.accepted" else {})
    run.expect("waiting", "await_first_day")
    agentflow.move_clock(days=40)
    assert (run.step, accounts(outside), outside.subjects()) == ("started", OPEN, ["Welcome"])


def test_three_reminders_go_out_and_then_a_person_is_asked(agentflow, hire, outside):
    run = hire()
    agentflow.move_clock(days=13)
    assert outside.subjects() == ["Welcome", *(f"Reminder {n}: signed documents" for n in (1, 2, 3))]
    assert run.requests[0].title == "Keep waiting for the signed documents of H-1?"
    run.signal("documents.signed", {})
    run.approve()
    agentflow.move_clock(days=4)
    assert outside.subjects()[-2:] == ["Order for H-1", "Reminder 1: hardware"]


@pytest.mark.parametrize("progress", range(4))
def test_a_withdrawal_at_any_point_undoes_all_that_was_done(hire, outside, progress):
    run = hire()
    ways = [lambda: run.signal("documents.signed", {}), run.approve, lambda: run.signal("hardware.delivered", {})]
    for go_on in ways[:progress]:
        go_on()
    run.signal("hire.withdrawn", {})
    assert (run.step, run.requests) == ("called_off", [])
    assert accounts(outside) == (dict.fromkeys(OPEN, False) if progress else {})
    assert ("Order for H-1 cancelled" in outside.subjects()) == (progress > 1)


def test_a_model_opens_accounts_for_this_hire_only(hire, outside, provider):
    provider.answers += [
        chat(tool="open_account", arguments={"hire": each, "system": "mail"}) for each in ("H-9", "H-1")
    ]
    provider.answers.append(chat(tool="final_result", arguments={"summary": "Opened mail."}))
    (run := hire()).signal("documents.signed", {})
    assert (accounts(outside), "Opened mail." in str(run.requests[0].evidence)) == ({("H-1", "mail"): True}, True)


@pytest.mark.thorough
def test_a_crash_at_any_boundary_leaves_no_account_open(agentflow, person, hire, outside):
    person["role"] = "Accountant"

    def scenario():
        outside.empty()
        (run := hire()).signal("documents.signed", {})
        run.approve()
        run.signal("hire.withdrawn", {})
        assert list(accounts(outside).values()) == [False, False]
        return outside.letters()

    agentflow.crash_everywhere(scenario)


def test_a_hire_who_is_started_twice_is_onboarded_once(agentflow, hire, person, outside):
    first, second = hire(), agentflow.start(onboarding, {"hire": "H-1", "person": person})
    assert (first.step, second.step, outside.subjects()) == ("await_documents", "not_welcomed", ["Welcome"])
