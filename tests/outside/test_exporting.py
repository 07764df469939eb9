"""The auditor's table of the calls that outside agents were given approval for."""

import json

import pytest
from django.test import Client

from agentflow.privacy import finishing, ordering, planning
from approvals.models import Obligation
from tests.outside.test_requests import ask, post
from tests.support.storage import past_the_triggers


@pytest.fixture
def export(agent, desk, cast):
    """One call was edited and made, one failed, and one was approved but never taken."""
    for outcome, edit in [({"outcome": "done", "result": "R-1"}, {"amount": "80.10"}), ({"outcome": "failed"}, None)]:
        asked = ask(agent, editable=["amount"]).body
        desk.decide(arguments=edit)
        post(agent, asked, "redeem")
        post(agent, asked, "outcome", outcome)
    ask(agent)
    desk.decide()
    (auditor := Client()).force_login(cast.auditor)

    def export(**filters):
        answer = auditor.post("/history/export/", {"table": "outside", "format": "jsonl", **filters})
        return [json.loads(line) for line in answer.getvalue().splitlines()]

    return export


def test_each_redeemed_call_is_a_row_with_what_was_approved_and_by_whom(export):
    done, failed = rows = export()
    assert (done["arguments"]["amount"], done["result"], failed["status"]) == ("80.10", "R-1", "failed")
    assert (done["authority"], done["authorised_by"], done["started_by"]) == (
        "people",
        "sample-reviewer",
        "sample-agent",
    )
    assert export(actor="sample-reviewer", action="pay_back", workflow="sample-agent") == rows
    assert export(outcome="call.failed") == [failed]
    assert export(actor="sample-agent") == export(action="other") == export(until="2020-01-01") == []


def test_an_erased_call_still_names_its_approver_and_a_forged_vote_names_nobody(export):
    erased, forged, _ = Obligation.objects.order_by("created_at")
    finishing.finish(ordering.order(erased, planning.plan_for(erased).code, "Ticket 7", "sample-admin").id)
    with past_the_triggers() as cursor:
        cursor.execute("UPDATE approvals_decision SET actor = 'sample-other' WHERE obligation_id = %s", [forged.id])
    assert [(row["missing"], row["arguments"], row["authorised_by"]) for row in export()] == [
        ("erased", None, "sample-reviewer"),
        ("damaged", None, ""),
    ]
