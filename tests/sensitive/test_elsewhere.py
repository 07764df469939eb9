"""Everything but pages: the API, messages, logs and errors, and runs that hand a value on."""

import json
import logging
import threading
from argparse import Namespace
from datetime import timedelta

import pytest
from pydantic import BaseModel, Field, create_model, model_validator

from agentflow import (
    Agent,
    InvalidInput,
    NotDone,
    Retry,
    Sensitive,
    Workflow,
    action,
    done,
    fail,
    gated,
    perform,
    spawn,
    wait_for,
)
from agentflow.cli.commands import starting
from agentflow.engine import controls, revealing, signals
from agentflow.engine.models import Run
from agentflow.workflow import loading
from agentflow.workflow.definition import workflows
from approvals.models import Decision
from audit.sensitive.masks import HIDDEN
from tests.agents.scripted import Script, calls
from tests.sensitive.payroll import (
    IBAN,
    INPUT,
    OTHER_IBAN,
    RECEIPT,
    TAX_ID,
    Form,
    Payee,
    Payroll,
    define_payroll,
    leaks,
)
from tests.sensitive.test_pages import reveals, walk
from tests.support import slack
from tests.support.telling import deliver
from tests.test_docs import ROOT, python_in


class Loose(BaseModel):
    text: str = ""


def one_step(name, state, function, **options):
    workflow = Workflow(name, state=state, start="first", **options)
    workflow.step(name="first", to="end", retry=Retry(attempts=1))(function)

    @workflow.step()
    def end(state, ctx):
        return done()

    return workflow


def test_the_api_masks_until_it_is_asked_to_reveal(engine, cast, api):
    run, auditor = engine.start(define_payroll().workflow, INPUT), api("auditor")
    [request] = engine.pending(run)
    engine.decide(request, cast.reviewer, arguments={"account": OTHER_IBAN}, comment=f"Not {IBAN}")
    engine.decide(engine.pending(engine.work(run))[0], cast.reviewer, "answer", answer={"tax_id": TAX_ID})
    engine.work()
    tails = ("", "/events", "/state", "/state?at=1", "/compare?from=1")
    paths = ["/runs", "/obligations", f"/obligations/{request.id}", *(f"/runs/{run.id}{tail}" for tail in tails)]
    answers = {path: auditor.send("GET", path) for path in paths}
    assert {path: (each.status_code, leaks(each.body)) for path, each in answers.items()} == {
        path: (200, []) for path in paths
    }
    assert answers[f"/runs/{run.id}"].body["state"]["payee"] == dict.fromkeys(INPUT["payee"], HIDDEN) | {
        "name": "Sample"
    }
    assert reveals(run) == []

    assert auditor.post(f"/runs/{run.id}/reveal").body["state"]["payee"] == INPUT["payee"]
    assert api("reviewer").post(f"/obligations/{request.id}/reveal").body["arguments"]["account"] == OTHER_IBAN
    assert [(each.actor, "tax_id" in each.about, each.ref) for each in reveals(run)] == [
        ("sample-auditor", True, None),
        ("sample-reviewer", False, request.id),
    ]


def test_a_mask_that_is_sent_back_never_takes_the_place_of_a_value(engine, api):
    payroll, reviewer = define_payroll(), api("reviewer")
    run = controls.pause(engine.start(payroll.workflow, INPUT).id, "owner")
    payee = api("admin").get(f"/runs/{run.id}").body["state"]["payee"]
    correction = {"seq": run.seq, "reason": "A typo", "changes": {"payee": payee | {"name": "Other"}}}
    assert api("admin").post(f"/runs/{run.id}/corrections", correction).fields == ["changes.payee"]

    [seen] = reviewer.get("/obligations").body["items"]
    path, vote = f"/obligations/{seen['id']}/decisions", {"decision": "approve", "digest": seen["digest"]}
    assert reviewer.post(path, vote | {"arguments": {"account": f"{HIDDEN}7"}}).fields == ["arguments.account"]
    vote["arguments"] = seen["arguments"] | {"note": "Late"}
    assert [reviewer.post(path, vote).status_code for _ in range(2)] == [200, 200]
    engine.work(controls.resume(run.id, "owner"))
    assert payroll.paid == [(IBAN, "Late")]


def test_a_refusal_does_not_quote_a_value_that_was_not_sent(engine, cast, api, visitor):
    class Checked(Payroll):
        @model_validator(mode="after")
        def _is_not_too_much(self):
            assert self.salary < 90_000, f"Too much for {self.payee.iban}"
            return self

    run = controls.pause(
        engine.start(one_step("checked", Checked, lambda state, ctx: done()), INPUT, work=False).id, "owner"
    )
    correction = {"seq": run.seq, "reason": "A raise", "changes": {"salary": 99_000}}
    for key in (None, "sample-key"):
        refusal = api("admin").post(f"/runs/{run.id}/corrections", correction, key=key).body
        assert f"Too much for {HIDDEN}" in refusal["detail"] and IBAN not in str(refusal)
    page = visitor(cast.admin).post(
        f"/runs/{run.id}/correct/", {"seq": run.seq, "reason": "A raise", "state.salary": "99000"}
    )
    assert f"Too much for {HIDDEN}" in page.text and IBAN not in page.text


def test_the_log_of_a_page_that_crashes_is_masked(engine, cast, visitor, monkeypatch, caplog):
    [request] = engine.pending(engine.start(define_payroll().workflow, INPUT))
    monkeypatch.setattr("approvals.pages.progress.for_page", lambda found: int(found.request["title"]))
    assert visitor(cast.reviewer, raise_request_exception=False).get(request.get_absolute_url()).status_code == 500
    assert f"Pay to {HIDDEN}" in caplog.text and leaks(caplog.text) == []


def test_a_reveal_during_a_call_neither_loses_nor_repeats_it(engine, cast):
    def paying(account):
        revealing.record(run.id, "sample-auditor")
        return RECEIPT

    payroll = define_payroll(paying=paying)
    run = engine.start(payroll.workflow, INPUT)
    run = engine.approve(run, cast.reviewer)
    assert (run.step, len(payroll.paid), len(reveals(run))) == ("inquire", 1, 1)
    assert ("result", RECEIPT) in run.mask.marked


def test_the_start_command_prints_masks(engine, capsys, monkeypatch):
    define_payroll()
    monkeypatch.setattr(starting.reading, "load_workflows", lambda: None)
    given = {"workflow": "payroll", "input": json.dumps(INPUT), "files": [], "label": [], "json": True}
    starting.start(Namespace(**given, key=None, requested_by=None, wait=False))
    line = json.loads(capsys.readouterr().out)
    assert (line["title"], line["state"]["salary"], leaks(line)) == (f"Pay {HIDDEN}", HIDDEN, [])


def test_no_message_carries_a_value_even_if_the_call_is_disclosed(engine, cast, smtp, chat, hook):
    [request] = engine.pending(engine.start(define_payroll(disclose=True).workflow, INPUT))
    deliver()
    sent = [smtp.mails[0].text, smtp.mails[0].html, str(chat.messages[0]), str(json.loads(hook.requests[0].body))]
    assert [(HIDDEN in each, "account" in each, leaks(each)) for each in sent] == [(True, True, [])] * 4
    assert not slack.buttons(chat.messages[0])
    assert "decide it on its page" in slack.click(cast.reviewer, request) and not Decision.objects.exists()


def test_logs_and_errors_of_an_action_are_masked(engine, cast, caplog):
    def paying(account):
        own = threading.Thread(target=logging.getLogger("bank").warning, args=["Paying %r", account])
        own.start(), own.join()
        try:
            create_model("Short", it=(str, Field(max_length=1)))(
                it=f"{account} and a long tail that is cut in the middle"
            )
        except ValueError:
            logging.getLogger("bank").exception("It failed")
        raise NotDone(f"{account} is closed.")

    run = engine.approve(engine.start(define_payroll(paying=paying).workflow, INPUT), cast.reviewer)
    assert run.ending["message"] == f"{HIDDEN} is closed."
    assert f"Paying '{HIDDEN}'" in caplog.text and "string_too_long" in caplog.text and leaks(caplog.text) == []


@pytest.mark.parametrize("raises", [True, False])
def test_a_step_that_fails_does_not_quote_what_it_had_just_been_given(engine, raises):
    def first(state, ctx):
        state.payee.iban = OTHER_IBAN
        if raises:
            raise RuntimeError(f"Stuck at {state!r}")
        return fail(f"Stuck at {state!r}")

    run = engine.start(one_step("stuck", Payroll, first), INPUT)
    assert f"iban='{HIDDEN}'" in run.ending["message"] and leaks(run.ending) == []


@pytest.mark.parametrize("names", [{"key": IBAN}, {"labels": {"account": IBAN.replace(" ", "")}}])
def test_a_name_in_the_clear_cannot_quote_a_value(engine, names):
    with pytest.raises(InvalidInput, match="in the clear, and quotes the sensitive field iban"):
        engine.start(define_payroll().workflow, INPUT, **names)
    assert not Run.objects.exists()


@pytest.mark.parametrize("many", [False, True])
def test_a_value_stays_masked_in_a_child_and_in_a_parent_that_do_not_mark_it(engine, api, many):
    @action(read_only=True)
    def fetch() -> Sensitive[str]:
        return RECEIPT

    child = Workflow("child", state=Loose, start="first", title=lambda state: state.text)
    child.step(name="first", to="end")(lambda state, ctx: perform(fetch.call(), then="end"))
    parent = Workflow("parent", state=Payroll, start="first")

    @child.step()
    def end(state, ctx):
        state.text += f" {ctx.result}"
        return done()

    @parent.step(to="end")
    def first(state, ctx):
        given = {"text": f"For {state.payee.iban}"}
        return spawn(child, [given] if many else given, then="end")

    parent.step(name="end")(lambda state, ctx: done(f"Got {ctx.result}"))
    run = engine.start(parent, INPUT)
    assert RECEIPT in run.ending["note"] and leaks(api("auditor").get("/runs").body) == []
    assert {each.field for each in engine.fresh(run.children.get()).mask.marked} == {"iban", "result"}


def test_a_run_keeps_no_value_that_it_only_handled(engine):
    def first(state, ctx):
        people = [Payee(name="Sample", iban=iban, age=30) for iban in (IBAN, OTHER_IBAN)]
        state.text = people[0].iban
        return done()

    assert engine.start(one_step("choosy", Loose, first)).mask.marked == [("iban", IBAN)]


def test_a_signal_is_masked_before_any_step_has_read_it(engine, cast, visitor):
    waiting = one_step("waiting", Loose, lambda state, ctx: wait_for("form", then="end"), signals={"form": Form})
    run = engine.start(waiting, work=False)
    signals.send(run.id, "form", {"tax_id": TAX_ID}, "owner")
    page = visitor(cast.auditor).get(run.get_absolute_url())
    assert HIDDEN in page.text and leaks(page) == []


def test_a_model_reads_the_value_and_its_transcript_hides_it(engine, cast, visitor):
    @action(read_only=True)
    def find() -> Payee:
        return Payee.model_construct(name="Sample", iban=IBAN, age=47, born=None)

    @action
    def file_under(tax_id: Sensitive[str]) -> None: ...

    script = Script(calls("find"), [f"It is {IBAN}.", calls("file_under", tax_id=TAX_ID)], f"Filed {TAX_ID}.")
    tools = [find, gated(file_under, reviewers="finance", timeout=timedelta(days=1))]
    run = engine.start(
        Agent("clerk", instructions="File.", tools=tools, model=script.model), {"prompt": f"Use {TAX_ID}"}
    )
    run = engine.approve(run, cast.reviewer)
    assert run.status == "completed" and IBAN in str(script.seen[-1])
    pages = walk(visitor(cast.auditor), run.get_absolute_url())
    assert sum("/shown/" in address for address in pages) == 3
    assert {address: found for address, found in pages.items() if found} == {}


def test_the_workflow_of_the_manual_runs(engine, cast, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "advancing.py").write_text(*python_in(ROOT / "docs/building/sensitive.md"))
    loading.load(["advancing.py"], tmp_path)
    run = engine.start(workflows.get("advance", 1), {"employee": "Sample", "iban": IBAN, "amount": 100})
    assert engine.pending(run)[0].title == f"Pay Sample 100 to {HIDDEN}"
    assert engine.approve(run, cast.reviewer).status == "completed"
