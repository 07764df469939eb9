"""What a run or an effect can be, and the one table of how each may change. Migrations turn it into triggers."""

from django.db import models


class Status(models.TextChoices):
    READY = "ready"
    RUNNING = "running"
    WAITING = "waiting"
    PAUSED = "paused"
    FAILED = "failed"
    COMPLETED = "completed"
    CANCELLED = "cancelled"


class EffectStatus(models.TextChoices):
    INTENDED = "intended"
    STARTED = "started"
    DONE = "done"
    FAILED = "failed"
    IN_DOUBT = "in_doubt", "In doubt"
    DROPPED = "dropped", "Never ran"
    UNDONE = "undone"


RUN_TRANSITIONS: dict[str, set[str]] = {
    "ready": {"running", "failed", "paused", "cancelled"},
    "running": {"ready", "waiting", "completed", "failed", "paused", "cancelled"},
    "waiting": {"ready", "paused", "cancelled"},
    "paused": {"ready", "waiting", "cancelled"},
    "failed": {"ready", "cancelled"},
    "completed": set(),
    "cancelled": set(),
}

# An attempt that surely did nothing, or that the world or a person says did nothing, takes its effect back to
# `intended`. One that was written off is done after all if that attempt's worker then reports that it succeeded.
EFFECT_TRANSITIONS: dict[str, set[str]] = {
    "intended": {"started", "done", "failed", "dropped"},
    "started": {"intended", "done", "failed", "in_doubt", "dropped"},
    "in_doubt": {"intended", "done", "failed"},
    "done": {"undone"},
    "undone": set(),
    "failed": {"done"},
    "dropped": {"done"},
}

FINISHED = [status for status, onward in RUN_TRANSITIONS.items() if not onward]
UNFINISHED = [status for status in Status.values if status not in FINISHED]
CONCLUDED = ["done", "undone", "failed", "dropped"]


def guard_sql(table: str, transitions: dict[str, set[str]]) -> str:
    """A trigger that enforces a table. A change to a table needs a migration that runs this again."""
    legal = ", ".join(f"('{old}', '{new}')" for old, onward in transitions.items() for new in sorted(onward))
    return f"""
        CREATE OR REPLACE FUNCTION {table}_guard() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            IF (OLD.status, NEW.status) NOT IN ({legal}) THEN
                RAISE check_violation USING MESSAGE = '{table} cannot go from ' || OLD.status || ' to ' || NEW.status;
            END IF;
            RETURN NEW;
        END $$;
        CREATE OR REPLACE TRIGGER guard BEFORE UPDATE OF status ON {table}
            FOR EACH ROW WHEN (OLD.status <> NEW.status) EXECUTE FUNCTION {table}_guard();
    """
