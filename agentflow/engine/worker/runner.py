"""What a worker does with a run: claim it, then go from step to call to step until it waits or its time is up."""

import logging
import traceback
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from uuid import UUID

from django.db import connection

from agentflow.engine import children, recovery
from agentflow.engine.calls import calling
from agentflow.engine.models import Interrupt, Run, Stand
from agentflow.engine.transition import Change, Transition
from agentflow.engine.versions import catalog, deploys
from agentflow.engine.worker import claiming, entries, progress, shielding, stepping, timings, traces
from agentflow.engine.worker.holding import Hold, LeaseLost
from agentflow.engine.worker.leases import Lease, Leases
from agentflow.engine.worker.lending import Known, RunScope
from agentflow.workflow import redacting, state
from agentflow.workflow.errors import DefinitionError, InvalidInput, OverLimit
from agentflow.workflow.loading import authors_line
from agentflow.workflow.retry import Retry
from audit import codec
from audit.database.outages import DATABASE_LOST, TooLarge
from audit.encryption.cipher import Unreadable
from audit.sensitive import masks
from audit.states import Diverged

logger = logging.getLogger(__name__)

_LONGEST_TRACEBACK = 50_000


def advance(
    run_id: UUID,
    leases: Leases,
    take_hold: Callable[[Run, datetime, Leases], Hold] = Hold,
    *,
    unless_lost: int | None = None,
) -> bool:
    """False if the run was passed over. Raises `claiming.Suspect` if it has lost `unless_lost` workers in a row."""
    try:
        if leases.draining.is_set():
            return False
        if (claimed := claiming.claim(run_id, unless_lost)) is None:
            return False
        run, now = claimed
        with leases.holding(run.id, run.epoch) as lease, masks.watching(), traces.advancing(run) as span:
            Runner(take_hold(run, now, leases), lease, span.traceparent).go()
    except LeaseLost:
        logger.warning("Run %s was taken from this worker, which leaves it alone.", run_id)
    except DATABASE_LOST:
        logger.warning("Run %s waits for the database to come back.", run_id)
    finally:
        connection.close()
    return True


class Runner:
    def __init__(self, hold: Hold, lease: Lease, traceparent: str = "") -> None:
        self._hold, self._lease, self._traceparent = hold, lease, traceparent
        self._known = Known()
        self._watched_box: bytes | memoryview | None = None
        self._has_read_state = False
        """Whether this code has seen the stored state fit it, field for field."""

    def go(self) -> None:
        hold, inherited = self._hold, True
        while hold.is_held:
            try:
                self._watch_marked()
                if catalog.find(hold.run.workflow, hold.run.version) is None:
                    with self._lease.limited_to(deploys.MIGRATION_TIMEOUT, recovery.overrun_migration):
                        migrate = deploys.prepare_migration(hold)
                    hold.commit(migrate)
                elif hold.run.stand == Stand.JOIN:
                    hold.commit(children.join)
                elif hold.run.stand == Stand.CALL:
                    hold.read_state()
                    with traces.calling(hold, inherited=inherited):
                        calling.go_on(hold, self._lease, self._known, inherited=inherited)
                    inherited = False
                else:
                    with traces.stepping(hold.run):
                        self._run_step()
                    inherited = False
            except (Unreadable, Diverged) as error:
                self._fail("damaged", str(error))
            except deploys.NoMigration as error:
                self._fail("no_migration", str(error))
            except TooLarge as error:
                self._fail("limit", str(error))

    def _watch_marked(self) -> None:
        """A signal may add to them while this worker holds the run."""
        run = self._hold.run
        if run.marked_box != self._watched_box:
            masks.watch(run.mask.marked)
            self._watched_box = run.marked_box

    def _run_step(self) -> None:
        hold, run = self._hold, self._hold.run
        workflow, stored = catalog.find(run.workflow, run.version), hold.read_state()
        assert workflow is not None
        step = workflow.steps.get(run.step)
        if step is None:
            raise deploys.NoMigration(f"The workflow {workflow.name!r} no longer has a step {run.step!r}.")
        if reason := progress.why_stop(run, workflow):
            self._fail(*reason)
            return
        entry = hold.persist(lambda: entries.load(run)) if run.entry_box else {}
        lent = RunScope(hold, self._known, in_step=True)
        read_state = state.from_tree if self._has_read_state else state.from_older_tree

        def work() -> Change:
            try:
                typed = read_state(workflow.state, stored.tree)
                context = entries.context_for(workflow, run, entry, hold.now())
            except InvalidInput as error:
                raise deploys.NoMigration(f"What is stored does not fit the code: {error}") from None
            try:
                move = shielding.finish(step.function(typed, context), step.timeout)
            except shielding.AUTHORS_ERRORS:
                # The error may quote what the step had just put into a sensitive field. Validating notices that.
                with suppress(*shielding.AUTHORS_ERRORS):
                    state.to_tree(workflow.state, typed)
                raise
            return stepping.prepare(workflow, step, run, typed, move)

        def end_step(t: Transition) -> None:
            # A run that a command or a script started has no trace yet, and its later work joins this one.
            t.run.trace = t.run.trace or self._traceparent
            if t.run.interrupt != Interrupt.CANCEL:
                lent.store_messages(t)
                make_move(t)

        try:
            with timings.Timing("step", run, hold.now()):
                make_move = shielding.run(work, self._lease, lent, step.timeout, step.retry)
        except deploys.NoMigration:
            raise
        except shielding.AUTHORS_ERRORS as error:
            self._stumble(error, step.retry)
        else:
            self._has_read_state = True
            hold.commit(end_step)
            lent.remember_messages(hold.run)

    def _stumble(self, error: BaseException, retry: Retry) -> None:
        where, run = authors_line(error), self._hold.run
        # The message may quote users' data, so it goes to the encrypted record and not to the log.
        logger.warning("Step %s of run %s raised %s at %s.", run.step, run.id, type(error).__name__, where)
        traces.blame(error)
        if isinstance(error, DefinitionError | InvalidInput | codec.Unstorable):
            retry = Retry(attempts=1)
        cause, message = "limit" if isinstance(error, OverLimit) else "error", shielding.describe(error)
        trace = redacting.from_error("".join(traceback.format_exception(error)))
        detail = {"where": where, "traceback": trace[-_LONGEST_TRACEBACK:]}

        def end_step(t: Transition) -> None:
            t.run.lost_workers = 0
            recovery.stumble(t, retry, cause, message, **detail)

        self._hold.commit(end_step)

    def _fail(self, cause: str, message: str) -> None:
        self._hold.commit(lambda t: t.fail(cause, message))
