import re
from urllib.parse import urlsplit

import pytest

from agentflow.engine import controls
from agentflow.engine.models import Run
from agentflow.engine.repairs import forks, rollback
from agentflow.workflow.actions import actions
from agentflow.workflow.definition import workflows
from approvals import links
from approvals.models import Obligation
from audit import sentences
from audit.encryption import keys
from audit.models import Event
from audit.sensitive.masks import HIDDEN
from tests.sensitive.payroll import DAY, IBAN, INPUT, OTHER_IBAN, TAX_ID, define_payroll, leaks


@pytest.fixture
def payroll(engine):
    payroll = define_payroll()
    payroll.run = engine.start(payroll.workflow, INPUT)
    [payroll.request] = engine.pending(payroll.run)
    payroll.page = payroll.request.get_absolute_url()
    return payroll


def finish(engine, cast, payroll):
    engine.decide(payroll.request, cast.reviewer, arguments={"account": OTHER_IBAN}, comment=f"Not {IBAN}")
    [question] = engine.pending(engine.work(payroll.run))
    engine.decide(question, cast.reviewer, "answer", answer={"tax_id": TAX_ID})
    return engine.work(payroll.run)


def reveal(client, run, field, page="/", **more):
    return client.post(f"/runs/{run.id}/reveal", {"field": field, "next": page, **more})


def reveals(run):
    return list(Event.objects.filter(trail=run.id, kind="sensitive.revealed").order_by("seq"))


def walk(client, *starts):
    """Every page that links lead to among those of runs, requests and history, with what it leaks."""
    waiting, found = list(starts), {}
    while waiting:
        if (address := waiting.pop()) not in found:
            page = client.get(address)
            found[address] = [] if page.streaming else leaks(page)
            if not page.streaming:
                waiting += re.findall(r"""href=["'](/(?:runs|inbox|history)/[-0-9a-f]{36}/[^"'?#]*)""", page.text)
    return found


def test_no_page_shows_a_marked_value_even_once_the_code_is_gone(engine, cast, visitor, payroll):
    controls.pause(payroll.run.id, "owner")
    early = walk(visitor(cast.reviewer), "/inbox/", payroll.page) | walk(
        visitor(cast.admin), f"/runs/{payroll.run.id}/correct/"
    )
    bulk = visitor(cast.reviewer).get("/inbox/bulk/", {"chosen": payroll.request.id})
    controls.resume(payroll.run.id, "owner")
    run = finish(engine, cast, payroll)
    assert run.status == "completed" and f"{payroll.page}edit/" in early
    assert f"Account {HIDDEN} Reveal Amount" in visitor().words(bulk) and leaks(bulk) == []
    forks.fork(run.id, run.seq, "owner", paused=True)
    undoing = engine.work(rollback.request(run.id, "owner"))
    assert undoing.status == "completed"
    workflows.entries.clear(), actions.entries.clear()

    late = walk(visitor(cast.admin), "/runs/", "/history/", "/inbox/?status=all")
    late |= {"operator": leaks(visitor(cast.operator).get("/dashboard/"))}
    assert {f"/runs/{each.id}/events/{each.seq}/" for each in Run.objects.all()} <= late.keys()
    assert {each.get_absolute_url() for each in Obligation.objects.all()} <= late.keys()
    assert {f"/history/{each.trail_id}/decisions/{each.id}/" for each in Obligation.objects.all()} <= late.keys()
    assert {address: found for pages in (early, late) for address, found in pages.items() if found} == {}
    assert leaks([each.title for model in (Run, Obligation) for each in model.objects.all()]) == []
    assert leaks(list(Event.objects.values_list("about", flat=True))) == []


def test_a_reviewer_reveals_one_field_and_approves_exactly_it(engine, cast, visitor, payroll):
    reviewer, run = visitor(cast.reviewer), payroll.run
    assert "Account •••••• Reveal" in reviewer.read(payroll.page)
    answer = reveal(reviewer, run, "account", payroll.page, at="sensitive-1")
    assert answer.url == f"{payroll.page}#sensitive-1"
    words = reviewer.read(payroll.page)
    assert f"Account {IBAN} Amount {HIDDEN}" in words and f"{IBAN} is new" in words and "85,123" not in words
    assert leaks(visitor(cast.reviewer).get(payroll.page)) == [], "Another session has revealed nothing."

    [event] = reveals(run)
    assert (sentences.say(event), event.ref, event.step) == (
        "sample-reviewer revealed account",
        payroll.request.id,
        "review",
    )
    assert event.read(run.cipher).data == {"fields": ["account"]}
    reviewer.post(payroll.page, {"decision": "approve", "digest": payroll.request.digest})
    engine.work()
    assert payroll.paid == [(IBAN, "")]


@pytest.mark.parametrize("ending", ["time", "button"])
def test_a_value_is_masked_again(engine, cast, visitor, payroll, ending):
    reviewer = visitor(cast.reviewer)
    reveal(reviewer, payroll.run, "iban")
    engine.move_clock(minutes=4)
    assert IBAN in reviewer.read(payroll.page)
    engine.move_clock(minutes=2) if ending == "time" else reviewer.post("/mask-again")
    assert leaks(reviewer.get(payroll.page)) == []


def test_revealing_covers_neither_a_later_value_nor_another_run(engine, cast, visitor, payroll):
    admin, twin = visitor(cast.admin), engine.start(payroll.workflow, INPUT)
    reveal(admin, payroll.run, "account")
    engine.decide(payroll.request, cast.reviewer, arguments={"account": OTHER_IBAN})
    assert f"was {IBAN} now {HIDDEN}" in admin.read(payroll.page)
    assert leaks(admin.get(twin.get_absolute_url())) == []


@pytest.mark.parametrize("who", ["outsider", "operator", "agent"])
def test_whoever_cannot_read_the_value_cannot_reveal_it(cast, visitor, payroll, who):
    assert reveal(visitor(getattr(cast, who)), payroll.run, "iban").status_code == 404
    assert reveals(payroll.run) == []


def test_only_a_real_post_reveals_and_it_leads_nowhere_else(cast, visitor, payroll):
    run = payroll.run
    assert reveal(visitor(cast.reviewer, enforce_csrf_checks=True), run, "iban").status_code == 403
    assert visitor(cast.reviewer).get(f"/runs/{run.id}/reveal", {"field": "iban"}).status_code == 405
    assert reveal(visitor(cast.reviewer), run, IBAN, "//elsewhere.example/").url == "/"
    assert reveals(run) == []


def test_a_finished_run_can_be_revealed_and_an_erased_one_cannot(engine, cast, visitor, api, payroll):
    run, auditor = finish(engine, cast, payroll), visitor(cast.auditor)
    reveal(auditor, run, "tax_id")
    assert TAX_ID in auditor.read(run.get_absolute_url())
    after = engine.fresh(run)
    assert (after.seq, after.updated_at, after.status) == (run.seq + 1, run.updated_at, "completed")

    keys.destroy(after, "record")
    assert "was erased" in auditor.read(reveal(auditor, run, "iban", "/runs/").url)
    assert api("auditor").post(f"/runs/{run.id}/reveal").status_code == 410
    assert len(reveals(run)) == 1


def test_an_edit_keeps_a_masked_value_and_changes_a_revealed_one(engine, cast, visitor, payroll):
    reviewer, address = visitor(cast.reviewer), f"{payroll.page}edit/"
    assert 'name="arguments.account"' not in reviewer.get(address).text
    typed = {"digest": payroll.request.digest, "arguments.note": "Late"}
    review = reviewer.post(address, typed)
    assert leaks(review) == [] and [each.path for each in review.context["review"]["changes"]] == [("note",)]

    reveal(reviewer, payroll.run, "account")
    assert f"{IBAN}</textarea>" in reviewer.get(address).text
    engine.move_clock(minutes=6)
    assert "Reveal it" in reviewer.words(reviewer.post(address, typed | {"arguments.account": f"{HIDDEN} 1"}))
    typed["arguments.account"] = OTHER_IBAN
    reviewed = reviewer.post(address, typed).context["review"]["fingerprint"]
    reviewer.post(address, typed | {"decision": "approve", "reviewed": reviewed})
    engine.work()
    assert payroll.paid == [(OTHER_IBAN, "Late")]


def test_a_correction_keeps_what_is_masked_and_marks_what_is_new(engine, cast, visitor, payroll):
    run, admin = controls.pause(payroll.run.id, "owner"), visitor(cast.admin)
    before = engine.fresh(run).read_state().value
    admin.post(f"/runs/{run.id}/correct/", {"seq": run.seq, "reason": "A raise", "state.salary": "91000.25"})
    assert engine.fresh(run).read_state().value == before | {"salary": type(before["salary"])("91000.25")}
    assert "91,000" not in admin.read(f"/runs/{run.id}/events/{run.seq + 1}/")


def test_a_value_that_is_a_common_word_leaves_the_pages_own_words_alone(engine, cast, visitor):
    run = engine.start(define_payroll().workflow, INPUT | {"payee": INPUT["payee"] | {"iban": "Will"}})
    words = visitor(cast.reviewer).read(engine.pending(run)[0].get_absolute_url())
    assert "What will run" in words and f"Pay to {HIDDEN}" in words and not re.search(r"\bWill\b", words)


def test_a_damaged_list_of_values_shows_nothing_and_stops_the_run(engine, cast, visitor, payroll):
    engine.decide(payroll.request, cast.reviewer)
    Run.objects.update(marked_box=b"\x01" + bytes(40))
    page = visitor(cast.reviewer, raise_request_exception=False).get(payroll.page)
    assert (page.status_code, leaks(page), engine.work(payroll.run).cause, payroll.paid) == (500, [], "damaged", [])


def test_an_outsider_sees_masks_and_no_button(engine, cast, visitor, payroll):
    [question] = engine.pending(engine.approve(payroll.run, cast.reviewer))
    link, _ = links.issue(question.id, cast.reviewer, DAY)
    page = visitor().post("/answer/", {"link": link.token}, follow=True)
    assert f"Tax id for {HIDDEN}?" in page.text and leaks(page) == [] and "Reveal" not in page.text


def test_saving_a_case_is_revealing(engine, cast, visitor, payroll):
    auditor, address = visitor(cast.auditor), f"/runs/{payroll.run.id}/events/1/case"
    assert urlsplit(auditor.get(address).url).path == address.removesuffix("case") and reveals(payroll.run) == []
    assert IBAN in auditor.post(address).text
    assert [each.about for each in reveals(payroll.run)] == ["account, age, born, iban, salary"]
