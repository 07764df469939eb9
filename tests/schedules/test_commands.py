import json

import pytest

from agentflow.accounts import tokens
from agentflow.engine.models import Run
from audit.models import Event
from audit.sensitive.masks import HIDDEN
from tests.schedules.calendar import IBAN, define_report

ADD = ("schedules", "add", "Daily", "report", "--cron", "0 9 * * *", "--zone", "tokyo")
INPUT = ("--input", json.dumps({"region": "north", "account": IBAN}))


@pytest.fixture(autouse=True)
def _report():
    define_report()


def test_a_schedule_is_made_changed_run_paused_and_removed(engine, calendar, agentflow):
    assert "There is no schedule" in agentflow("schedules", "list").out
    made = agentflow(*ADD, *INPUT, "--label", "team=sales", "--overlap").out
    assert "At 09:00 every day, Asia/Tokyo time" in made and "Wed 2 Jan 2030, 09:00 JST" in made and IBAN not in made

    [told] = agentflow("schedules", "change", "daily", "--cron", "@hourly", "--no-catch-up", "--json").items
    assert (told["zone"], told["overlaps"], told["catches_up"]) == ("Asia/Tokyo", True, False)
    assert (told["next"][0], told["labels"]) == ("2030-01-01T10:00:00+09:00", {"team": "sales"})
    assert told["input"] == {"region": "north", "account": HIDDEN}

    assert calendar.reach("2030-01-01 01:30Z") == [] and "daily: It missed 1 time" in agentflow("schedules", "list").out
    for wrong in ("2030-01-01 10:01", "2030-01-01 11:00"):
        assert "not one of this schedule's past times" in agentflow("schedules", "run", "daily", "--for", wrong).err
    [run] = agentflow("schedules", "run", "daily", "--for", "2030-01-01 10:00", "--json").items
    assert (run["key"], run["state"]["account"]) == ("schedule:daily:2030-01-01T01:00:00Z", HIDDEN)
    assert engine.work(Run.objects.get()).read_state().value["account"] == IBAN

    assert agentflow("schedules", "pause", "daily").out == "daily is paused.\n"
    assert "next due on Tue 1 Jan 2030, 11:00 JST" in agentflow("schedules", "resume", "daily").out
    assert agentflow("schedules", "change", "daily", "--label", "--json").items[0]["labels"] == {}
    assert agentflow("schedules", "remove", "daily").status == 0
    assert "no schedule named 'daily'" in agentflow("schedules", "show", "daily").err


def test_with_a_token_it_is_that_accounts_schedule(calendar, agentflow, cast):
    assert "takes the operator role" in agentflow(*ADD, *INPUT, by=cast.agent).err
    assert "lacks the scope" in agentflow(*ADD, *INPUT, token=tokens.issue(cast.operator, scopes=["runs:read"])).err
    assert agentflow(*ADD, *INPUT, "--json", by=cast.operator).items[0]["barred"] == ["sample-operator"]
    assert Event.objects.get(kind="schedule.made").actor == "sample-operator"
    for words in (("show", "daily"), ("list", "--json"), ("change", "daily"), ("run", "daily", "--json")):
        ended = agentflow("schedules", *words, by=cast.reviewing_operator)
        assert ended.status == 0 and "north" not in ended.out


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ((), "input.region: Field required."),
        (("--input", "[]"), "must be a JSON object"),
        (("--cron", "9"), "cron: This"),
    ],
)
def test_a_mistake_is_one_sentence(calendar, agentflow, words, why):
    ended = agentflow(*ADD, *words)
    assert ended.status == 1 and why in ended.err
