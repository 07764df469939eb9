"""Why a run can have failed, and what an operator does about each."""

from typing import NamedTuple


class Cause(NamedTuple):
    label: str
    advice: str = ""


CAUSES = {
    "error": Cause(
        "An error",
        "Mend its cause, or take back the deploy that brought it, and then retry. Cancel what can never succeed.",
    ),
    "timeout": Cause("A step timed out"),
    "failed": Cause("The workflow gave up"),
    "not_done": Cause("A call was refused"),
    "did_not_happen": Cause("A call did not happen"),
    "precondition": Cause("A precondition failed"),
    "lapsed": Cause("An approval lapsed"),
    "refused": Cause("A rule refused a call", "Retry it once an admin has changed that rule."),
    "changed": Cause("An action changed"),
    "duplicate": Cause("A duplicate call"),
    "repeat_refused": Cause("A repeat was refused"),
    "landed_late": Cause("A call landed late", "Do not make it again by hand. Retry the run."),
    "unstorable": Cause("A result was lost"),
    "child_failed": Cause("A child failed", "A retry enters the failed children again, and leaves the others alone."),
    "child_cancelled": Cause("A child was cancelled"),
    "no_migration": Cause(
        "No migration",
        "Nothing is lost. The run goes on by itself once a worker has code that fits it: "
        "deploy a migration, or the version that it was started with.",
    ),
    "no_progress": Cause(
        "No progress",
        "The timeline shows the circle that it went in. Mend what keeps it there, in the other system, "
        "the code or the state, and then retry it.",
    ),
    "limit": Cause(
        "Over a limit",
        "If it took too many steps, see that it is not going in a circle, and retry it. "
        "If something is too large, the code or the state must change before a retry can help.",
    ),
    "budget": Cause("Over budget", "A retry asks again whether it may spend more, and goes on from the same call."),
    "undo_refused": Cause(
        "An undo was not approved",
        "This call and all older ones still stand. Retry to ask for the approval again, "
        "or cancel the rollback to leave them.",
    ),
    "orphaned": Cause(
        "Workers were lost",
        "The step may be what kills its workers, as by using up their memory. "
        "Look in their logs and mend that before you retry it.",
    ),
    "damaged": Cause(
        "Damaged",
        "Its stored data does not match its history, so nothing more runs. Run “agentflow audit verify” to find the "
        "first fault, and restore the data from a backup before you retry it.",
    ),
}


def of(cause: str) -> Cause:
    return CAUSES.get(cause) or Cause(cause.replace("_", " ").capitalize())
