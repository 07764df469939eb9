"""Families: a run with its children, forks and rollbacks, and theirs. A handoff's successor is a child."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from uuid import UUID

from django.db.models.expressions import RawSQL

from agentflow.engine import lineage
from agentflow.engine.models import Run
from agentflow.engine.repairs import rollback

_NEEDED = (
    *("title", "workflow", "labels", "status", "stand", "seq", "generation", "message_count"),
    *("parent", "forked_from", "rolls_back", "created_at", "updated_at", "erased_at"),
)


class Family:
    def __init__(self, top: Run, offspring: dict[UUID | None, list[Run]]) -> None:
        self.top, self._offspring = top, offspring
        self.members = {run.id: run for run in self.below([top])}
        """Each comes after its elder."""

    def below(self, runs: Iterable[Run]) -> list[Run]:
        """These runs, and all that came of them."""
        found = list(runs)
        seen = {run.id for run in found}
        for run in found:
            younger = [each for each in self._offspring.get(run.id, ()) if each.id not in seen]
            seen.update(each.id for each in younger)
            found.extend(younger)
        return found

    def above(self, runs: Iterable[Run]) -> Iterator[Run]:
        """These runs, and all that they came of."""
        seen: set[UUID] = set()
        for start in runs:
            run: Run | None = start
            while run and run.id not in seen:
                seen.add(run.id)
                yield run
                run = self.elder(run)

    def elder(self, run: Run) -> Run | None:
        return self.members[elder_id] if (elder_id := _elder_id(run)) else None


def of(run_ids: Iterable[UUID]) -> list[Family]:
    """The whole family of each, oldest first."""
    offspring: defaultdict[UUID | None, list[Run]] = defaultdict(list)
    for run in Run.objects.filter(id__in=lineage.with_relatives(run_ids)).only(*_NEEDED).order_by("created_at", "id"):
        offspring[_elder_id(run)].append(run)
    return [Family(top, offspring) for top in offspring[None]]


def in_lock_order(runs: Iterable[Run]) -> list[UUID]:
    """The engine's own: a rollback before the runs whose calls it undoes, and a child before its parent."""
    return [run.id for run in sorted(runs, key=lambda run: (not run.rolls_back_id, -run.generation, run.id))]


def lock(in_order: list[UUID]) -> None:
    statement = """
        SELECT id FROM engine_run JOIN unnest(%s::uuid[]) WITH ORDINALITY AS wanted (id, place) USING (id)
        ORDER BY place FOR NO KEY UPDATE OF engine_run
    """
    list(Run.objects.raw(statement, [in_order]))


def among(ids: Iterable[UUID]) -> RawSQL:
    """A subquery of ids, of which there may be more than a statement can have parameters."""
    return RawSQL("SELECT unnest(%s::uuid[])", [list(ids)])


def workflow_of(run: Run) -> str:
    """A rollback is kept by the periods of the workflow whose calls it undoes."""
    return run.workflow.removesuffix(rollback.SUFFIX)


def _elder_id(run: Run) -> UUID | None:
    return run.parent_id or run.forked_from_id or run.rolls_back_id
