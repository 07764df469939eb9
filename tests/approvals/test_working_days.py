from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from agentflow import WorkingDays
from agentflow.site.configuration import working_week
from agentflow.site.errors import SetupError
from agentflow.testing import storage
from approvals import working_days
from tests.support.refunds import define_refund


@pytest.fixture
def configure(settings, monkeypatch):
    def read(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"AGENTFLOW_{name}", value)
        settings.AGENTFLOW_WORKING_WEEK, settings.AGENTFLOW_WORKING_ZONE = working_week.week(), working_week.zone()
        settings.AGENTFLOW_HOLIDAYS = working_week.days_off()

    return read


BERLIN = {"WORKING_ZONE": "Europe/Berlin"}


@pytest.mark.parametrize(
    ("variables", "asked", "days", "due"),
    [
        pytest.param({}, "2030-03-01T14:00Z", 1, "2030-03-04T14:00Z", id="over a weekend"),
        pytest.param({}, "2030-03-02T09:00Z", 1, "2030-03-05T00:00Z", id="asked on a Saturday"),
        pytest.param(BERLIN, "2030-03-29T14:00+01:00", 1, "2030-04-01T14:00+02:00", id="into summer time"),
        pytest.param(BERLIN, "2030-10-25T14:00+02:00", 1, "2030-10-28T14:00+01:00", id="out of summer time"),
        pytest.param(BERLIN, "2030-03-03T23:30Z", 1, "2030-03-04T23:30Z", id="already Monday there"),
        pytest.param({"WORKING_WEEK": "Sun, mon"}, "2030-03-04T08:00Z", 1, "2030-03-10T08:00Z", id="another week"),
        pytest.param({"HOLIDAYS": "DE,2030-12-24"}, "2030-12-23T08:00Z", 4, "2031-01-02T08:00Z", id="holidays"),
        pytest.param({"HOLIDAYS": "DE-BY"}, "2031-01-03T08:00Z", 1, "2031-01-07T08:00Z", id="a region's holiday"),
        pytest.param(
            BERLIN | {"WORKING_WEEK": "sat,sun"},
            "2030-03-30T02:30+01:00",
            1,
            "2030-03-31T03:30+02:00",
            id="no such time",
        ),
    ],
)
def test_only_working_days_count(configure, variables, asked, days, due):
    configure(**variables)
    assert working_days.after(datetime.fromisoformat(asked), days) == datetime.fromisoformat(due)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("WORKING_WEEK", "mon-fri"),
        ("WORKING_ZONE", "Europe/Atlantis"),
        *(("HOLIDAYS", each) for each in ("XX", "DE-XX", "2030-02-30", "utils", "-")),
    ],
)
def test_a_mistaken_setting_is_named(configure, name, value):
    with pytest.raises(SetupError, match=f"AGENTFLOW_{name} .* not '{value}'"):
        configure(**{name: value})


def test_a_requests_deadline_keeps_the_wall_clock_across_summer_time(engine, configure):
    configure(**BERLIN)
    storage.set_clock("timestamptz '2030-03-29 14:00+01'")
    [asked] = engine.pending(engine.start(define_refund(asking={"timeout": WorkingDays(1)}).workflow))
    assert asked.deadline == datetime(2030, 4, 1, 14, tzinfo=ZoneInfo("Europe/Berlin"))
    assert asked.deadline - asked.created_at == timedelta(hours=71)
