"""What a run that waits for a signal wants from the agent that started it."""

from dataclasses import dataclass

from agentflow.engine import contexts
from agentflow.engine.models import Run, Stand
from agentflow.engine.statuses import Status
from audit import codec
from audit.models import Event

MESSAGE = "message"
"""The signal by which a conversation goes on."""


@dataclass(frozen=True)
class Wanted:
    signals: list[str]
    question: str
    since: int
    """The event at which it began to wait."""


def wanted_by(run: Run) -> Wanted | None:
    if (run.status, run.stand) != (Status.WAITING, Stand.SIGNAL):
        return None
    signals = list(run.move["signals"])
    event = Event.objects.filter(trail=run.id, kind="run.listening").latest("seq")
    question = event.read(run.cipher).data.get("asking") or (_last_reply(run) if MESSAGE in signals else "")
    return Wanted(signals, run.mask.text(question), event.seq)


def _last_reply(run: Run) -> str:
    last = [codec.decode(each) for each in contexts.read(run, run.message_count).values()]
    return str(last[0].get("text") or "") if last and last[0].get("role") == "assistant" else ""


def failure_of(run: Run) -> str | None:
    """An exception's text is for operators. Only what the workflow itself gave as its reason is passed on."""
    if run.status != Status.FAILED:
        return None
    is_own_word = run.cause == "failed" and not run.erased_at
    return (
        run.mask.text(run.ending["message"])
        if is_own_word
        else f"The run failed ({run.cause}). An operator can retry it."
    )
