"""Ways round a contract: through a sub-agent, a successor, an edit, or the shape of a call."""

from decimal import Decimal

import pytest
from pydantic import BaseModel

from agentflow import Agent, action, gated, ungated
from agentflow.engine import controls
from agentflow.engine.repairs import retrying
from tests.agents.scripted import Script, calls, outcomes, output
from tests.agents.test_handoffs import CONFIRM, FINANCE, HAND_OFF, PAY, SEND, TASK, Note, define_books, plan

DELEGATE = calls("helper", prompt="Do it.")
PAY_43, SEND_43 = calls("pay", invoice="INV-43", amount=120), calls("send_receipt", invoice="INV-43")


class Line(BaseModel):
    invoice: str
    amount: Decimal = Decimal(1)


def agent(name, tools, *replies, **options):
    return Agent(name, instructions="", tools=tools, model=Script(*replies).model, **options)


def of_children(engine, run):
    return [outcomes(engine.fresh(child)) for child in run.children.order_by("ordinal")]


def test_a_sub_agent_makes_its_parents_owed_call_only_as_it_is_owed(engine):
    books = define_books()
    helper = agent("helper", books.tools, PAY_43, PAY, PAY, "Paid.")
    owes = [books.pay.call(invoice="INV-42", amount=120), books.send_receipt]
    run = engine.start(agent("lead", [*books.tools, helper], DELEGATE, SEND, "Done.", owes=owes), TASK)
    assert (of_children(engine, run), output(run)) == ([["refused", "done", "refused"]], "Done.")


def test_a_sub_agent_may_make_the_second_of_two_owed_calls(engine):
    books = define_books()
    helper = agent("helper", books.tools, "Paid.", PAY, PAY, "Paid.", owes=[books.pay])
    lead = agent("lead", [*books.tools, helper], PAY, DELEGATE, "Done.", owes=[books.pay] * 2, choices=["invoice"])
    run = engine.start(lead, TASK)
    assert (of_children(engine, run), output(run)) == ([["done", "refused"]], "Done.")


def test_a_sub_agent_owes_its_own_call_for_each_task(engine):
    books = define_books()
    helper = agent("helper", books.tools, SEND, "Sent.", "Sent.", SEND, SEND_43, "Sent.", owes=[books.send_receipt])
    run = engine.start(agent("lead", [helper], DELEGATE, DELEGATE, "Done."), TASK)
    assert (of_children(engine, run), output(run)) == ([["done"], ["refused", "done"]], "Done.")


def test_a_choice_that_is_not_yet_made_binds_a_sub_agent(engine):
    books = define_books()
    helper = agent("helper", books.tools, PAY, SEND_43, "Paid.")
    run = engine.start(agent("lead", [helper], DELEGATE, "Done.", choices=["invoice"]), TASK)
    assert of_children(engine, run) == [["done", "refused"]]


@pytest.mark.parametrize("chooser", ["cheap", "strong"])
def test_a_choice_binds_a_successor_whichever_of_the_two_names_it(engine, chooser):
    books, choices = define_books(), {"cheap": {}, "strong": {}} | {chooser: {"choices": ["invoice"]}}
    before, after = ([], [PAY]) if chooser == "cheap" else ([PAY], [])
    strong = agent("strong", books.tools, *after, SEND_43, "Done.", **choices["strong"])
    run = engine.start(agent("cheap", books.tools, *before, HAND_OFF, handoffs=[strong], **choices["cheap"]), TASK)
    assert (books.ran, output(run)) == ([("pay", "INV-42", "120")], "Done.")


def test_a_choice_that_is_accepted_later_opens_nothing_again(engine):
    books = define_books()
    strong = agent("strong", books.tools, PAY, "Done.", choices=["invoice"])
    run = engine.start(
        agent("cheap", books.tools, PAY, PAY_43, HAND_OFF, handoffs=[strong], owes=[books.pay] * 2), TASK
    )
    assert (of_children(engine, run), output(run)) == ([["refused"]], "Done.")


def test_one_call_cannot_choose_two_invoices(engine):
    @action
    def pay_all(lines: list[Line]) -> None: ...

    both = calls("pay_all", lines=[{"invoice": "INV-42"}, {"invoice": "INV-43"}])
    one = calls("pay_all", lines=[{"invoice": "INV-43"}] * 2)
    run = engine.start(agent("clerk", [ungated(pay_all)], both, one, "Ok", choices=["invoice"], owes=[pay_all]), TASK)
    assert (outcomes(run), output(run)) == (["refused", "done"], "Ok")


def test_a_reviewer_cannot_edit_an_argument_with_an_accepted_choice_inside(engine):
    @action
    def pay_line(line: Line, memo: str = "") -> None: ...

    tools = [gated(pay_line, **FINANCE.terms, editable=["line", "memo"])]
    clerk = agent("clerk", tools, calls("pay_line", line={"invoice": "INV-42"}))
    [asked] = engine.pending(engine.start(clerk, TASK | {"accepted": {"invoice": "INV-42"}}))
    assert asked.request["editable"] == ["memo"]


def test_a_choice_that_a_person_refused_is_not_acted_on_until_one_accepts_it(engine, cast):
    books = define_books()
    options = {"choices": ["invoice"], "questions": FINANCE}
    strong = agent("strong", books.tools, PAY, CONFIRM, PAY, "Paid.", **options)
    run = engine.start(agent("cheap", books.tools, CONFIRM, PAY, HAND_OFF, handoffs=[strong], **options), TASK)
    engine.decide(engine.pending(run)[0], cast.reviewer, "reject", comment="Not that one.")
    run = engine.work(run)
    assert (outcomes(run), of_children(engine, run), books.ran) == (["rejected", "refused"], [["refused"]], [])

    engine.approve(run.children.get(), cast.reviewer)
    assert (output(engine.work(run)), len(books.ran)) == ("Paid.", 1)


def test_a_parent_does_not_go_on_past_a_sub_agents_call_that_is_in_doubt(engine, cast):
    made = []

    @action
    def wire() -> None:
        made.append("wire")
        raise TimeoutError

    helper = agent("helper", [ungated(wire)], calls("wire"))
    run = engine.start(agent("lead", [ungated(wire), helper], DELEGATE, calls("wire"), "Done.", owes=[wire]), TASK)
    [doubt] = engine.pending(child := run.children.get())
    controls.cancel(child.id, "sample-operator")
    run = engine.work(run)
    assert (run.status, made) == ("failed", ["wire"])
    assert "its call to wire in doubt" in run.ending["message"]

    engine.decide(doubt, cast.operator, "answer", answer={"happened": True})
    retrying.retry(run.id, "sample-operator")
    run = engine.work(run)
    assert (outcomes(run), output(run), made) == (["failed", "refused"], "Done.", ["wire"])


def test_a_successor_does_not_end_a_run_that_has_come_to_owe_more(engine):
    books = define_books()

    def owes(accepted):
        return [books.pay, *([books.send_receipt] if accepted else [])]

    strong = agent("strong", books.tools, plan("pay"), PAY, "Paid.")
    cheap = agent("cheap", books.tools, HAND_OFF, SEND, "Sent.", handoffs=[strong], owes=owes, choices=["invoice"])
    assert (output(engine.start(cheap, TASK)), len(books.ran)) == ("Sent.", 2)


@pytest.mark.parametrize(("decision", "text"), [("approve", "Yes"), ("reject", None)])
def test_a_result_that_people_rejected_does_not_get_past_them_through_a_successor(engine, cast, decision, text):
    result = calls("final_result", text="Yes")
    strong = agent("strong", [], result, output=Note)
    cheap = agent("cheap", [], result, HAND_OFF, result, output=Note, unsure=FINANCE, handoffs=[strong])
    run = engine.start(cheap, TASK)
    for each in ("reject", decision):
        engine.decide(engine.pending(run)[0], cast.reviewer, each, comment="So.")
        run = engine.work(run)
    assert (run.status, run.read_state().value["output"]) == (
        ("completed", {"text": text}) if text else ("waiting", None)
    )
