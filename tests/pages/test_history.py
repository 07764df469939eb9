"""Searching and exporting the history, and the page of its proof."""

import asyncio
import csv
import io
import json
from argparse import Namespace
from types import SimpleNamespace

import pytest

from agentflow import NotDone, TryAgain
from agentflow.cli.commands import auditing
from agentflow.engine.models import Effect
from audit import walking
from audit.encryption import keys
from audit.models import Event
from audit.pages import streaming
from audit.seals import checkpoints, sealing, tree
from tests.support import policy, requests, storage
from tests.support.refunds import SMALL, answering, define_refund


@pytest.fixture
def past(engine, cast):
    """One refund was paid, one failed after its approval, one was rejected, and one needed nobody."""
    refund = cast.reviewer and define_refund(bank=answering("receipt", NotDone("Closed account"), "small"))
    paid = engine.approve(engine.start(refund.workflow, {"order": "=HYPERLINK(1)"}), cast.reviewer)
    failed = engine.approve(engine.start(refund.workflow), cast.second_reviewer)
    rejected = engine.start(refund.workflow)
    engine.decide(engine.pending(rejected)[0], cast.reviewer, "reject", comment="No")
    small = engine.start(refund.workflow, SMALL)
    alone = requests.open_one(action="ship", asked_by="sample-agent")
    return SimpleNamespace(paid=paid, failed=failed, rejected=rejected, small=small, alone=alone)


def export(client, table, written_as="jsonl", **filters):
    response = client.post("/history/export/", {"table": table, "format": written_as, **filters})
    assert response.streaming and response["Content-Disposition"].startswith("attachment")
    text = response.getvalue().decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text)) if written_as == "csv" else map(json.loads, text.splitlines()))


def test_history_is_searched_by_person_action_workflow_outcome_and_date(past, cast, visitor):
    auditor, names = visitor(cast.auditor), {each.id: name for name, each in vars(past).items()}

    def found(**filters):
        rows = auditor.get("/history/", filters).context["rows"]
        return {names[event.trail] for event, _ in rows if event.trail in names}

    assert found(actor=" Sample-Reviewer ") == {"paid", "rejected"}
    assert found(action="PAY_BACK") == found(workflow="refund") == {"paid", "failed", "rejected", "small"}
    assert found(action="ship") == found(workflow="sample-agent") == found(outcome="request.pending") == {"alone"}
    assert found(outcome="request.rejected") == found(outcome="call.dropped") == {"rejected"}
    assert found(outcome="call.done") == found(outcome="run.completed", kind="effect.done") == {"paid", "small"}
    assert found(outcome="call.failed", actor="sample-second-reviewer") == {"failed"}
    assert found(outcome="call.failed", actor="sample-reviewer") == found(until="2020-01-01") == set()
    mistaken = auditor.read("/history/", since="2020-01-02", until="2020-01-01")
    assert "ends before it begins" in mistaken and "No event matches" not in mistaken


def test_an_export_holds_every_event_before_it_and_is_one_itself(past, cast, visitor, monkeypatch):
    monkeypatch.setattr(walking, "_MOST_EVENTS", 7)
    rows = export(visitor(cast.auditor), "events", workflow="refund")
    assert [row["id"] for row in rows] == sorted(Event.objects.filter(subject="run").values_list("id", flat=True))
    assert [row["data"]["comment"] for row in rows if row["kind"] == "decision.reject"] == ["No"]
    [itself] = export(visitor(cast.auditor), "events", kind="export")
    assert (itself["text"], itself["data"]["workflow"]) == ("sample-auditor exported events", "refund")


def test_effects_are_exported_with_who_authorised_each(past, cast, visitor):
    auditor = visitor(cast.auditor)
    rows = export(auditor, "effects")
    assert [(row["run"], row["status"], row["authority"], row["authorised_by"]) for row in rows] == [
        (str(past.paid.id), "done", "people", "sample-reviewer"),
        (str(past.failed.id), "failed", "people", "sample-second-reviewer"),
        (str(past.small.id), "done", "workflow", ""),
    ]
    assert (rows[0]["arguments"], rows[0]["result"]) == ({"order": "=HYPERLINK(1)", "amount": "120.00"}, "receipt")
    assert export(auditor, "effects", actor="sample-reviewer") == rows[:1]
    assert export(auditor, "effects", outcome="request.approved") == rows[:2]
    assert export(auditor, "effects", until="2020-01-01") == []
    assert [row["effect"] for row in export(auditor, "effects", "csv")] == [row["effect"] for row in rows]


def test_only_the_votes_on_what_ran_are_named_and_a_retried_call_is_one_row(engine, cast, visitor):
    third = requests.reviewer("third", "finance")
    requests.delegate(third, cast.outsider)
    asking = {"quorum": 2, "editable": ["amount"]}
    run = engine.start(define_refund(asking=asking, bank=answering(TryAgain("Busy"), "ok")).workflow)
    engine.decide(engine.pending(run)[0], cast.reviewer)
    engine.decide(engine.pending(run)[0], cast.second_reviewer, arguments={"order": "A-1", "amount": "100"})
    engine.approve(run, cast.outsider)
    engine.after(run, minutes=5)
    [row] = export(visitor(cast.auditor), "effects")
    assert row["authorised_by"] == "sample-second-reviewer; sample-outsider for sample-third"
    assert (row["attempts"], row["arguments"]["amount"]) == (2, "100")


def test_a_rule_that_approved_is_named(engine, cast, visitor):
    policy.enact(policy.SMALL)
    engine.start(define_refund(asking={"by_rule": True}).workflow)
    [row] = export(visitor(cast.auditor), "effects")
    assert (row["authority"], row["authorised_by"]) == ("rule", "small (version 1)")


def test_an_export_says_what_is_erased_or_damaged_and_goes_on(past, cast, visitor):
    keys.destroy(past.paid, "record")
    Effect.objects.filter(run=past.small).update(approval=Effect.objects.get(run=past.paid).approval)
    auditor = visitor(cast.auditor)
    rows = export(auditor, "effects")
    assert [(row["missing"], row["authorised_by"], bool(row["arguments"])) for row in rows] == [
        ("erased", "sample-reviewer", False),
        ("", "sample-second-reviewer", True),
        ("damaged", "", False),
    ]
    assert {(row["missing"], row["data"]) for row in export(auditor, "events", run=past.paid.id)} == {("erased", None)}


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE engine_effect SET arguments_box = %(before_the_edit)s",
        "UPDATE approvals_decision SET rule = 'small (version 1)'",
        "UPDATE approvals_decision SET revision = 1 WHERE actor = 'sample-reviewer'",
    ],
)
def test_an_export_names_no_authority_for_a_call_that_is_not_as_it_was_approved(engine, cast, visitor, sql):
    run = engine.start(define_refund(asking={"quorum": 2, "editable": ["amount"]}).workflow)
    before_the_edit = Effect.objects.get().arguments_box
    engine.decide(engine.pending(run)[0], cast.second_reviewer, arguments={"order": "A-1", "amount": "100"})
    engine.approve(run, cast.reviewer)
    with storage.past_the_triggers() as cursor:
        cursor.execute(sql, {"before_the_edit": before_the_edit})
    [row] = export(visitor(cast.auditor), "effects")
    assert (row["missing"], row["authorised_by"], row["arguments"]) == ("damaged", "", None)


def test_a_mistake_in_an_export_is_named_and_records_nothing(cast, visitor):
    answer = visitor(cast.auditor).post("/history/export/", {"table": "effects", "format": "csv", "kind": "decision"})
    assert answer.status_code == 400 and "Only an export of events" in answer.text
    assert not Event.objects.filter(kind="export.table").exists()


def test_a_download_is_sent_before_it_has_been_made(database):
    parts = iter([b"x" * 100_000] * 10)

    async def first_piece():
        return await anext(aiter(streaming.Download(parts, "x", "text/plain")))

    assert (len(asyncio.run(first_piece())), len(list(parts))) == (200_000, 8)


def test_the_pages_say_when_verification_last_passed_and_what_it_found(past, engine, cast, visitor):
    auditor = visitor(cast.auditor)
    assert "not been verified yet" in auditor.read("/history/proof/")
    engine.move_clock(minutes=2)
    assert "See that a scheduler is running" in auditor.read("/history/proof/")

    sealing.seal()
    held = checkpoints.read(auditor.get("/history/proof/checkpoint").getvalue().decode(), tree.key())
    assert auditing.verify(Namespace(checkpoint=[])) == 0
    assert f"Checked {held.size} events" in auditor.read("/history/proof/")
    assert "Verification last passed" in auditor.read("/history/")

    with storage.past_the_triggers():
        Event.objects.filter(trail=past.paid.id, seq=4).update(actor="sample-other")
    assert auditing.verify(Namespace(checkpoint=[])) == 1
    assert f"not whole. Event 4 of run {past.paid.id} was changed" in auditor.read("/history/proof/")
    assert "the history is not whole" in auditor.read("/history/")
