import pytest

from agentflow.privacy import holds, planning, upkeep
from agentflow.schedules.models import Schedule, existing
from tests.privacy.erasing import ACME, OF_ACME, erase, erased
from tests.privacy.test_restoring import then_restored
from tests.schedules.calendar import define_report


@pytest.fixture(autouse=True)
def _report():
    define_report()


def test_a_data_subjects_schedule_goes_with_their_runs_and_again_after_a_restore(engine, calendar):
    theirs = calendar.make(**OF_ACME)
    calendar.make("@yearly", name="other", labels={"customer": "other"})
    run = engine.work(*calendar.reach("2030-01-01 09:00Z"))
    assert planning.plan_for(ACME).count() == {"runs": 1, "schedules": 1}
    with then_restored():
        erase(ACME)
        assert (erased(run), calendar.fresh(theirs).input_box) == ([True], None)
    assert existing().count() == 2
    upkeep.catch_up()
    assert ([each.name for each in existing()], calendar.reach("2030-01-02 09:00Z")) == (["other"], [])


def test_one_that_has_never_run_is_found_too_unless_it_is_held(calendar, agentflow):
    calendar.make(**OF_ACME)
    hold = holds.place(ACME, "Matter 1", "sample-admin")
    assert planning.plan_for(ACME).count() == {}
    holds.lift(hold.id, "Settled", "sample-admin")
    calendar.make(name="other", labels={"customer": "other"})
    preview = agentflow("privacy", "erase", "customer=other", "--reason", "7").out
    assert "This would erase 1 schedule" in preview
    assert agentflow("privacy", "erase", "customer=other", *preview.split()[-4:]).status == 0
    assert list(Schedule.objects.filter(input_box=None).values_list("name", flat=True)) == ["other"]
    assert agentflow("audit", "verify").status == 0
