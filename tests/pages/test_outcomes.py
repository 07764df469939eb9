"""Pages say how things ended, and who had a hand in them."""

import re
from decimal import Decimal

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from lxml import html
from pydantic import BaseModel

from agentflow import File, NotDone, Workflow, done
from agentflow.accounts import people
from agentflow.engine.models import Run
from agentflow.engine.repairs import forks, rollback
from tests.support.policy import NEVER, SMALL, enact
from tests.support.refunds import answering, define_refund


@pytest.mark.parametrize(
    ("answer", "options", "words"),
    [
        ("receipt", {}, "Approved"),
        (NotDone("No funds"), {}, "Approved, call failed"),
        (TimeoutError(), {}, "Approved, call in doubt"),
        ("receipt", {"precondition": lambda: False}, "Approved, never ran"),
    ],
)
def test_lists_say_what_became_of_an_approved_call(engine, cast, visitor, answer, options, words):
    run = engine.start(define_refund(bank=answering(answer), **options).workflow)
    [asked] = engine.pending(run)
    engine.decide(asked, cast.reviewer)
    engine.work(run)
    for address in ("/inbox/?status=approved", asked.get_absolute_url(), run.get_absolute_url()):
        assert re.findall("'status \\w+'>(Approved[^<]*)", visitor(cast.auditor).get(address).text) == [words]


def test_a_page_does_not_promise_a_call_that_a_newer_rule_stops(engine, cast, visitor):
    [asked] = engine.pending(engine.start(define_refund().workflow))
    enact(NEVER)
    words = visitor(cast.reviewer).read(asked.get_absolute_url())
    assert "If approved: nothing runs" in words and "Approve and run" not in words


def test_a_doubt_writes_its_times_in_one_way(engine, cast, visitor):
    run = engine.start(define_refund(bank=answering(TimeoutError())).workflow, {"amount": "10"})
    operator = visitor(cast.operator)
    operator.cookies["zone"] = "Asia/Tokyo"
    words = operator.read(engine.pending(run)[0].get_absolute_url())
    assert re.search(r"First tried \w{3} \d+ \w{3} \d{4}, [\d:]{8} JST Attempts", words) and "+00:00" not in words


def test_a_run_that_was_rolled_back_does_not_read_as_completed(engine, cast, visitor):
    run = engine.start(define_refund().workflow, {"amount": "10"})
    engine.work(rollback.request(run.id, cast.operator.username))
    operator = visitor(cast.operator)
    for address in (run.get_absolute_url(), "/runs/", "/dashboard/"):
        assert "status over'>Rolled back" in operator.get(address).text


def test_a_forks_request_names_who_forked(engine, cast, visitor):
    run = engine.start(define_refund().workflow)
    fork = engine.work(forks.fork(run.id, 1, cast.operator.username))
    pages = [visitor(cast.reviewer).read(engine.pending(each)[0].get_absolute_url()) for each in (run, fork)]
    assert "forked by" not in pages[0] and f"forked by {cast.operator.username}" in pages[1]


def test_a_second_admin_lands_on_the_change_that_waits_for_them(cast, visitor):
    second, operator = people.add("sample-second-admin", ["admin"]), visitor(cast.operator)
    enact(by=cast.admin, second_admin=True)
    enact(SMALL, by=cast.admin, second_admin=True)
    assert [visitor(each).get("/").url for each in (cast.admin, second)] == ["/history/", "/inbox/"]
    assert "Waiting for you, as an admin Change the rules" in visitor(second).read("/inbox/")
    assert "Waiting for you" not in visitor(cast.admin).read("/inbox/")
    assert "Waiting for your approval" in visitor(second).read("/rules/")
    assert "role:" not in operator.read("/dashboard/") + visitor(second).read("/history/")


class Claim(BaseModel):
    amount: Decimal
    receipt: File


def test_starting_a_run_queries_a_doubtful_amount_and_keeps_the_file(engine, cast, visitor):
    Workflow("claim", state=Claim, start="end").step(name="end")(lambda state, ctx: done(state.receipt.read().decode()))
    operator, typed = visitor(cast.operator), {"input.amount": "1.250"}
    page = operator.post("/runs/new/claim/", {**typed, "input.receipt": SimpleUploadedFile("a.txt", b"A receipt")})
    assert "can be read in two ways" in operator.words(page)
    [form] = html.fromstring(page.text).xpath("//main//form")
    assert "required" not in form.inputs["input.receipt"].attrib
    operator.post("/runs/new/claim/", {**dict(form.form_values()), "input.amount": "1.250,00"})
    run = engine.work(Run.objects.get())
    assert (run.read_state().value["amount"], run.ending["note"]) == (Decimal("1250.00"), "A receipt")


@pytest.mark.parametrize(
    ("choice", "answer", "is_said"),
    [("approve", "receipt", True), ("approve", NotDone("No funds"), False), ("reject", "receipt", False)],
)
def test_a_call_that_was_never_made_is_not_said_to_be_beyond_undoing(engine, cast, visitor, choice, answer, is_said):
    run, reviewer = engine.start(define_refund(bank=answering(answer)).workflow), visitor(cast.reviewer)
    [asked] = engine.pending(run)
    reviewer.post(asked.get_absolute_url(), {"decision": choice, "digest": asked.digest, "comment": "Read."})
    engine.work(run)
    assert ("cannot be undone" in reviewer.read(asked.get_absolute_url())) == is_said
    assert "cannot be undone" not in reviewer.read("/inbox/bulk/", chosen=asked.id)


def test_an_operator_who_cannot_open_a_request_is_told_who_has_it(engine, cast, visitor):
    run = engine.start(define_refund().workflow)
    assert re.search(
        "Waiting for an approval. “Refund.*” is with finance", visitor(cast.operator).read(f"/runs/{run.id}/")
    )
