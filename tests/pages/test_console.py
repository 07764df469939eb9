import enum
import re
from datetime import date
from decimal import Decimal
from itertools import pairwise
from typing import Annotated

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from hypothesis import example, given
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, Field

from agentflow import File, NotDone, Workflow, done
from agentflow.console.drawing import draw
from agentflow.engine import presence
from agentflow.engine.models import Run, Signal
from agentflow.workflow.files import MAX_BYTES
from tests.browser.leasing import define_papers
from tests.support import storage
from tests.support.refunds import define_refund


class Size(enum.Enum):
    SMALL = 1
    LARGE = 2


class Claim(BaseModel):
    amount: Decimal = Field(gt=0)
    day: date
    size: Size
    urgent: bool
    items: list[int]
    receipt: File | None = None
    working_note: str = ""


CLAIM = {"input.amount": "10.10", "input.day": "2026-02-28", "input.size": "2", "input.items": "[1, 2]"}


@pytest.fixture
def claim():
    flow = Workflow("claim", state=Claim, start="end")
    flow.step(name="end")(lambda state, ctx: done())


def test_the_form_starts_a_run_with_typed_values(claim, cast, visitor):
    operator = visitor(cast.operator)
    assert "Working note" not in operator.read("/runs/new/claim/")
    response = operator.post("/runs/new/claim/", {**CLAIM, "key": "T-1", "other": '{"working_note": "x"}'})
    run = Run.objects.get()
    assert (response.url, run.key, run.started_by) == (run.get_absolute_url(), "T-1", "sample-operator")
    assert run.read_state().value == {
        "amount": Decimal("10.10"),
        "day": date(2026, 2, 28),
        "size": 2,
        "urgent": False,
        "items": [1, 2],
        "receipt": None,
        "working_note": "x",
    }


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"input.amount": "1,500"}, "Amount: 1,500 can be read in two ways"),
        ({"input.items": '["x"]'}, "Items: items.0: Input should be a valid integer"),
        ({"input.items": "[1"}, "Items: This is not valid JSON"),
        ({"labels": "acme"}, "Labels: Write a name and a value"),
        ({"labels": "a=1\na=2"}, "Labels: 'a' is given two values"),
        ({"labels": "a=" + "x" * 201}, "Labels: Must be text of up to 200"),
        ({"other": '{"nope": 1}'}, "nope: The workflow's state has no such field"),
    ],
)
def test_a_mistake_in_the_form_names_its_field_and_keeps_the_input(claim, cast, visitor, changes, says):
    operator = visitor(cast.operator)
    response = operator.post("/runs/new/claim/", CLAIM | changes)
    assert (response.status_code, Run.objects.count()) == (422, 0)
    assert says in operator.words(response)
    assert 'value="2026-02-28"' in response.content.decode()


def test_each_uploaded_file_starts_a_run_and_one_too_large_spoils_no_other(claim, cast, visitor):
    sizes = {"a.txt": 1, "huge.txt": MAX_BYTES + 1, "b.txt": 2}
    uploads = [SimpleUploadedFile(name, bytes(size)) for name, size in sizes.items()]
    operator = visitor(cast.operator)
    words = operator.words(operator.post("/runs/new/claim/", {**CLAIM, "input.receipt": uploads}))
    assert "Started 2 runs" in words and "huge.txt: The file is larger than the limit of 20 MB" in words
    run = Run.objects.latest("created_at")
    assert operator.get(f"/runs/{run.id}/files/{run.read_state().value['receipt']['id']}").content == bytes(2)


def test_runs_are_filtered_and_paged_without_gaps(engine, cast, visitor):
    refund, operator = define_refund(), visitor(cast.operator)
    storage.set_clock("timestamptz '2026-01-01 00:00Z'")
    for number in range(55):
        engine.start(refund.workflow, {"order": f"N{number}"}, work=False)
    first = operator.get("/runs/")
    second = operator.read("/runs/", before=first.context["page"].older)
    assert sorted(map(int, re.findall(r"of N(\d+)", operator.words(first) + second))) == list(range(55))
    assert re.findall(r"of N\d+", operator.read("/runs/", q="n54", status="ready")) == ["of N54"]
    assert "No run matches" in operator.read("/runs/", status="failed")


def test_an_operator_steers_a_run_from_its_page(engine, cast, visitor):
    run, operator = engine.start(define_refund().workflow), visitor(cast.operator)
    address = run.get_absolute_url()
    operator.post(address + "signal", {"name": "note", "payload": '{"a": 1}', "is_json": "on"})
    assert Signal.objects.get().name == "note"
    for verb, status in [("pause", "paused"), ("resume", "waiting"), ("cancel", "cancelled")]:
        assert f'action="{address}{verb}"' in operator.get(address).content.decode()
        operator.post(address + verb)
        assert engine.fresh(run).status == status
    assert "Only a failed run can be retried" in operator.words(operator.post(address + "retry", follow=True))


def test_a_runs_page_tells_its_story_and_draws_the_path_taken(engine, cast, visitor):
    run = engine.approve(engine.start(define_refund().workflow), cast.reviewer)
    auditor = visitor(cast.auditor)
    response = auditor.get(run.get_absolute_url())
    story = "owner started refund.*Asked finance.*sample-reviewer approved.*pay_back is done.*completed at refunded"
    assert re.search(story, auditor.words(response))
    drawing = response.context["drawing"]
    assert {node.name: node.state for node in drawing.nodes if node.state != "other"} == {
        "review": "visited",
        "refunded": "current",
    }
    assert sum(arrow.taken for arrow in drawing.arrows) == 1


@given(st.lists(st.sets(st.integers(0, 7), max_size=4), min_size=8, max_size=8))
def test_any_workflow_is_drawn_with_every_edge_and_no_step_on_another(targets):
    steps = {f"step{index}": [f"step{target}" for target in sorted(each)] for index, each in enumerate(targets)}
    drawing = draw(steps, "step0")
    assert len(drawing.arrows) == sum(len(steps[node.name]) for node in drawing.nodes)
    for node in drawing.nodes:
        assert 0 <= node.x <= drawing.width - node.width
        beside = [other for other in drawing.nodes if other.y == node.y and other is not node]
        assert all(other.x >= node.x + node.width or node.x >= other.x + other.width for other in beside)


@given(st.lists(st.sets(st.integers(0, 7), max_size=4), min_size=8, max_size=8))
@example([{1, 2}, {0, 1, 3}, {4}, {1}, set(), set(), set(), set()])
def test_no_edge_that_leads_back_passes_behind_a_step_or_leaves_the_drawing(targets):
    drawing = draw({f"step{n}": [f"step{to}" for to in sorted(each)] for n, each in enumerate(targets)}, "step0")
    for path in (arrow.path for arrow in drawing.arrows if "C" not in arrow.path):
        numbers = [float(each) for each in re.findall(r"-?[\d.]+", path)]
        xs, ys = numbers[::2], numbers[1::2]
        assert max(xs) < drawing.width and 0 < min(ys) <= max(ys) < drawing.height
        for across, down, node in (
            (*s, n) for s in zip(pairwise(xs), pairwise(ys), strict=True) for n in drawing.nodes
        ):
            is_beside = max(across) < node.x or min(across) > node.right - 0.1
            assert is_beside or max(down) < node.y or min(down) > node.y + node.height, (path, node)


def test_the_dashboard_counts_a_known_day(engine, cast, visitor):
    def bank(calls):
        if calls[-1][0] == "closed":
            raise NotDone("Account closed")
        return str(1 / len(calls[-1][0]))

    refund, operator = define_refund(bank=bank, failed=None), visitor(cast.operator)
    assert "No worker is taking messages" in operator.read("/dashboard/")
    for order, amount in [("paid", 1), ("closed", 1), ("", 1), ("old", 100), ("old", 100)]:
        engine.start(refund.workflow, {"order": order, "amount": amount})
    engine.move_clock(days=1)
    engine.start(refund.workflow)
    engine.move_clock(days=1)
    presence.Presence(presence.WORKER).beat(hearing=True, busy=3, threads=64)

    words = operator.read("/dashboard/")

    assert "3 pending approvals" in words and "2 requests were not decided in time" in words
    assert "0 Ready 0 Running 4 Waiting 0 Paused 1 Failed" in words and "1 call in doubt" in words
    assert "1 run of refund failed at review just now Account closed" in words
    assert "3 of 64 threads busy" in operator.read("/dashboard/workers/")
    assert "No scheduler is running" in words and "No worker" not in words


def test_history_is_filtered_and_shows_the_state_before_and_after(engine, cast, visitor):
    refund, admin = cast.reviewer and define_refund(), visitor(cast.admin)
    engine.start(refund.workflow)
    run = engine.approve(engine.start(refund.workflow), cast.reviewer)
    today = run.created_at.date()

    def count(**filters):
        return len(admin.get("/history/", filters).context["rows"])

    assert (count(), count(run=str(run.id)[:8]), count(actor="sample-reviewer"), count(kind="run.started")) == (
        12,
        9,
        2,
        2,
    )
    assert (count(kind="decision"), count(kind="obligation")) == (1, 3)
    assert (count(since=today), count(until=today.replace(year=2000, day=1))) == (12, 0)
    assert "receipt Before None After receipt-1" in admin.read(f"/history/{run.id}/9/")


def test_a_damaged_record_is_said_to_be_damaged(engine, cast, visitor):
    run, admin = engine.start(define_refund().workflow), visitor(cast.admin)
    with storage.past_the_triggers() as cursor:
        cursor.execute("UPDATE audit_event SET payload = 'x'")
    for address in (run.get_absolute_url(), f"/history/{run.id}/2/"):
        assert "Part of this record is damaged" in admin.read(address)


def test_a_validator_that_breaks_is_a_mistake_in_the_form(cast, visitor):
    class Picky(BaseModel):
        size: Annotated[str, AfterValidator(lambda size: {"small": "small"}[size])]

    Workflow("picky", state=Picky, start="end").step(name="end")(lambda state, ctx: done())
    operator = visitor(cast.operator)
    response = operator.post("/runs/new/picky/", {"input.size": "huge"})
    assert (response.status_code, "A validator of Picky raised KeyError" in operator.words(response)) == (422, True)


def test_a_request_that_nobody_can_decide_is_flagged_and_then_counted_as_overdue(engine, cast, visitor):
    run, operator = engine.start(define_refund().workflow), visitor(cast.operator)
    assert cast.admin.groups.filter(name="finance"), "Being in the group is not enough."
    assert "Too few people are able to decide this. It needs 1 from finance" in operator.read(run.get_absolute_url())
    assert "Too few people to decide 1 request" in operator.read("/dashboard/")
    assert cast.reviewer and engine.work(run)
    assert "Too few people" not in operator.read("/dashboard/") + operator.read(run.get_absolute_url())

    engine.after(run, days=3)
    words = operator.read("/dashboard/")
    assert "0 pending approvals" in words and "1 request was not decided in time" in words
    assert run.get_absolute_url() in operator.get("/dashboard/attention/overdue/").content.decode()
    engine.after(run, days=7)
    assert "This has cleared" in operator.read("/dashboard/attention/overdue/")


def test_an_operator_sees_why_a_call_did_not_run(engine, cast, visitor):
    run = engine.start(define_refund(precondition=lambda: False).workflow, {"amount": 1})
    assert "pay_back a precondition failed" in visitor(cast.operator).read(run.get_absolute_url())


def test_the_form_gives_a_run_its_labels(claim, cast, visitor):
    visitor(cast.operator).post("/runs/new/claim/", {**CLAIM, "labels": "customer = acme\r\n\r\nsum=a=b"})
    assert Run.objects.get().labels == {"customer": "acme", "sum": "a=b"}


def test_the_dashboard_counts_questions_among_what_waits_for_reviewers(engine, cast, visitor):
    engine.start(define_papers())
    engine.start(define_refund().workflow)
    words = visitor(cast.operator).read("/dashboard/")
    assert "1 pending approval · 1 question" in words and "finance 2" in words
