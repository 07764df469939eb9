from agentflow import Memory
from agentflow.agents import memory as tiers
from agentflow.engine.repairs import forks
from audit.models import Event
from tests.memory.errands import Clerk


def test_run_notes_are_replaced_deleted_and_kept_from_other_runs(engine):
    clerk, memory = Clerk(engine), Memory()
    write, read = memory.write_note.call, memory.read_notes.call
    writes = write("run", "plan", "Ask"), write("run", "order", "A-1"), write("run", "plan", "Pay")
    *_, whole, one, _, missing = clerk.all(
        *writes, read("run"), read("run", "order"), write("run", "order", ""), read("run", "order")
    )
    assert whole == {"tier": "run", "notes": {"order": "A-1", "plan": "Pay"}}
    assert (one["notes"], missing) == ({"order": "A-1"}, "The run tier has no note 'order'. It has: plan.")
    assert clerk.do(read("run"))["notes"] == {}


def test_a_note_past_the_limit_is_refused_and_not_kept(engine, monkeypatch):
    monkeypatch.setattr(tiers, "MAX_NOTES", 1)
    memory = Memory()
    writes = (memory.write_note.call("run", name, text) for name, text in ("a1", "b2", "a3"))
    _, refusal, _, read = Clerk(engine).all(*writes, memory.read_notes.call("run"))
    assert "up to 1 notes" in refusal and read["notes"] == {"a": "3"}


def test_a_fork_has_the_notes_written_before_its_point(engine):
    clerk, memory = Clerk(engine), Memory()
    clerk.all(memory.write_note.call("run", "before", "1"), memory.write_note.call("run", "after", "2"))
    point = Event.objects.filter(trail=clerk.run.id, kind="step.entered").earliest("seq")
    clerk.calls = [None, memory.read_notes.call("run")]
    fork = engine.work(forks.fork(clerk.run.id, point.seq, "sample-operator"))
    assert fork.read_state().value["results"][-1]["notes"] == {"before": "1"}


def test_a_workflow_with_no_model_is_told_that_it_has_no_working_memory(engine):
    memory = Memory()
    for refusal in Clerk(engine).all(memory.write_note.call("working", "a", "1"), memory.read_notes.call("working")):
        assert refusal.startswith("Working memory is unavailable")
