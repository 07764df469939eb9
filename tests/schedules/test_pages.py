import re
from datetime import date

import pytest
from pydantic import create_model

from agentflow import File, Sensitive, Workflow, done
from agentflow.accounts import people
from agentflow.engine.models import Run
from agentflow.schedules.inputs import Input
from agentflow.schedules.models import Schedule
from agentflow.workflow.definition import workflows
from audit.sensitive.masks import HIDDEN
from tests.agents.scripted import define_shop
from tests.schedules.calendar import IBAN, Report, define_report

LIST, NEW = "/dashboard/schedules/", "/dashboard/schedules/new/?workflow=report"
FORM = {"name": "Daily sales", "cron": "0 9 * * MON-FRI", "zone": "berlin", "catches_up": "on", "input.region": "north"}


@pytest.fixture(autouse=True)
def report():
    return define_report()


@pytest.fixture
def operator(visitor, cast):
    return visitor(cast.operator)


def test_an_operator_makes_runs_pauses_and_removes_a_schedule(engine, calendar, operator):
    assert "No schedules yet" in operator.read(LIST)
    preview = operator.post(NEW, {**FORM, "name": "", "preview": ""})
    assert preview.status_code == 200 and "Wed 2 Jan 2030, 09:00 CET" in operator.words(preview)
    assert not Schedule.objects.exists()

    page = operator.post(NEW, {**FORM, "other": '{"ending": "fail"}', "labels": "team=<b>sales"}).url
    words = operator.read(page)
    assert "daily-sales On At 09:00 on Monday through Friday, Europe/Berlin time" in words
    assert "Region north" in words and "team=<b>sales" in words and "sample-operator made the schedule" in words

    engine.work(*calendar.reach("2030-01-01 08:00Z"))
    assert "failed at write" in operator.read(LIST)
    assert "None, until it is resumed" in operator.words(operator.post(f"{page}pause", {"list": ""}, follow=True))
    assert "Thu 3 Jan 2030, 09:00 CET" in operator.words(operator.post(f"{page}resume", follow=True))
    assert "No schedules yet" in operator.words(operator.post(f"{page}remove", follow=True))
    assert "has been removed" in operator.words(operator.post(f"{page}run", follow=True))
    assert "has been removed" in operator.words(operator.get(page, follow=True))


def test_run_now_that_is_sent_twice_starts_one_run(calendar, operator):
    page = calendar.make(overlaps=True).get_absolute_url()
    seen = re.search(r'name="seen" value="(\d+)"', operator.get(page).content.decode())[1]
    assert operator.post(f"{page}run", {"seen": seen}).url == Run.objects.get().get_absolute_url()
    calendar.set("2030-01-01 00:00:33Z")
    assert "no other run was started" in operator.words(operator.post(f"{page}run", {"seen": seen}, follow=True))
    assert Run.objects.count() == 1


@pytest.mark.parametrize(
    ("typed", "why"),
    [
        ({"cron": "0 9 * *"}, "When: This needs five fields"),
        ({"zone": "Mars"}, "Time zone: 'Mars' does not name"),
        ({"input.region": ""}, "Region: Fill this in"),
        ({"other": '{"day": "soon"}'}, "day: Input should be a valid date"),
        ({"other": "[1]"}, "must be an object"),
        ({"labels": "acme"}, "Labels: Write a name and a value"),
    ],
)
def test_a_mistake_is_listed_and_what_was_typed_is_kept(calendar, operator, typed, why):
    answer = operator.post(NEW, {**FORM, **typed, "input.account": "kept"})
    assert answer.status_code == 422 and why in operator.words(answer) and b"kept</textarea>" in answer.content
    assert not Schedule.objects.exists()


def test_sensitive_values_are_masked_and_survive_an_edit(calendar, operator, cast):
    workflows.entries.clear()
    define_report(create_model("Born", __base__=Report, born=(Sensitive[date], ...)))
    schedule = calendar.make(by=cast.operator, input={"region": "north", "account": IBAN, "born": "1980-05-17"})
    page = schedule.get_absolute_url()
    for address in (page, f"{page}edit/"):
        shown = operator.get(address).content.decode()
        assert HIDDEN in shown and IBAN not in shown and "1980" not in shown
    typed = {**FORM, "revision": 1, "input.region": "south", "input.account": HIDDEN, "input.born": HIDDEN}
    assert operator.post(f"{page}edit/", typed).status_code == 302
    assert Input.of(calendar.fresh(schedule)).values == {"region": "south", "account": IBAN, "born": date(1980, 5, 17)}
    assert "changed this schedule meanwhile" in operator.words(operator.post(f"{page}edit/", typed))


def test_another_operator_can_change_the_times_and_never_reads_the_input(engine, calendar, visitor, cast):
    schedule = calendar.make(by=cast.operator, input={"region": "SECRET", "account": IBAN})
    page, other = schedule.get_absolute_url(), visitor(cast.reviewing_operator)
    assert other.post(f"{page}edit/", {**FORM, "revision": 1}).status_code == 302
    run = engine.work(*calendar.reach("2030-01-01 08:00Z"))
    assert run.read_state().value["region"] == "SECRET"
    for address in (LIST, page, f"{page}edit/", f"{page}edit/?anew", run.get_absolute_url()):
        assert b"SECRET" not in other.get(address).content
    assert "SECRET" in visitor(people.add("sample-both", ["operator", "auditor"])).read(page)

    stolen = other.post(f"{page}edit/?anew", {**FORM, "revision": 2, "input.account": HIDDEN})
    assert "Type the real value" in other.words(stolen)
    assert other.post(f"{page}edit/?anew", {**FORM, "revision": 2}).status_code == 302
    assert "Region north" in other.read(page) and "north" not in visitor(cast.operator).read(page)


def test_an_agent_can_be_scheduled(engine, calendar, operator):
    agent = define_shop("Done.").agent
    assert operator.post(f"{LIST}new/?workflow={agent.name}", {**FORM, "input.prompt": "Report."}).status_code == 302
    [run] = calendar.reach("2030-01-01 08:00Z")
    assert operator.get(run.get_absolute_url()).status_code == 200 and engine.work(run).status == "completed"


def test_a_workflow_that_needs_a_file_or_is_gone_says_so(calendar, operator):
    filed = Workflow("filed", state=create_model("Filed", file=File), start="end")
    filed.step(name="end")(lambda state, ctx: done())
    assert "A schedule holds no file" in operator.words(operator.post(f"{LIST}new/?workflow=filed", FORM))
    page = calendar.make().get_absolute_url()
    workflows.entries.clear()
    assert "is not loaded here" in operator.words(operator.get(f"{page}edit/", follow=True))


def test_an_auditor_reads_its_history(calendar, visitor, cast):
    schedule, auditor = calendar.make(by=cast.operator), visitor(cast.auditor)
    assert "sample-operator made the schedule daily" in auditor.read("/history/", run=schedule.id)
    assert "0 9 * * *" in auditor.read(f"/history/{schedule.id}/1/")
