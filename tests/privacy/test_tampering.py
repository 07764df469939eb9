"""The database's owner changes the rows of erasures and legal holds, and the scheduler acts on them."""

import pytest

from agentflow.privacy import holds
from agentflow.privacy.models import Erasure, Hold, Part, Target
from agentflow.privacy.scopes import Label
from audit.models import Keyring
from audit.verification import Fault, verify
from tests.privacy.erasing import ACME, define_note, erase, erased, sweep
from tests.support.storage import past_the_triggers


@pytest.mark.parametrize(
    ("forge", "says"),
    [
        (lambda erasure, run: Target.objects.create(erasure=erasure, part=Part.RUN, subject=run.id), "ordered fewer"),
        (lambda erasure, run: erasure.targets.update(subject=run.id, progress="due"), "stored erasure of"),
    ],
)
def test_a_run_that_is_slipped_into_an_admins_erasure_is_found(engine, forge, says):
    erasure, victim = erase(engine.start(note := define_note())), engine.start(note)
    verify()
    forge(erasure, victim)
    Erasure.objects.update(finished_at=None)
    sweep()
    assert erased(victim) == [True]
    with pytest.raises(Fault, match=says):
        verify()


@pytest.mark.parametrize("change", [{"ordered_by": "sample-other"}, {"ordered_at": "2020-01-01T00:00Z"}])
def test_an_erasure_that_is_put_down_to_someone_else_or_another_day_is_found(engine, change):
    erasure = erase(engine.start(define_note()))
    Erasure.objects.update(**change)
    with pytest.raises(Fault, match=f"Event 1 of erasure {erasure.id} "):
        verify()


def test_a_key_that_is_put_back_after_its_erasure_is_found(engine):
    run = engine.start(define_note())
    backup = Keyring.objects.get(id=run.id)
    erase(run)
    with past_the_triggers():
        backup.save()
    with pytest.raises(Fault, match=f"stored key of {run.id}"):
        verify()


@pytest.mark.parametrize(
    "change",
    [
        lambda other: {"lifted_at": "2020-01-01T00:00Z"},
        lambda other: {"placed_by": "sample-other"},
        lambda other: {"subject": other.id, "fingerprint": None},
        lambda other: {"subject": None, "fingerprint": Label("customer", "other").fingerprint},
    ],
)
@pytest.mark.parametrize("is_on_a_label", [True, False])
def test_a_hold_that_is_lifted_or_moved_in_its_row_is_found(engine, change, is_on_a_label):
    run, other = engine.start(note := define_note()), engine.start(note)
    hold = holds.place(ACME if is_on_a_label else run, "Matter 1", "sample-admin")
    verify()
    Hold.objects.update(**change(other))
    with pytest.raises(Fault, match=str(hold.id)):
        verify()
