"""What a worker does with a run: claim it, then go from step to call to step until it waits or its time is up."""

import asyncio
import inspect
import logging
import threading
import traceback
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import connection

from agentflow.engine import asking, children, effects, recovery, statements, stepping
from agentflow.engine.holding import Hold, LeaseLost
from agentflow.engine.leases import Lease, Leases
from agentflow.engine.lending import RunScope
from agentflow.engine.models import Effect, Interrupt, Stand
from agentflow.engine.statuses import CONCLUDED
from agentflow.engine.transition import Transition, changing
from agentflow.workflow import scope, state
from agentflow.workflow.actions import Action, actions
from agentflow.workflow.definition import workflows
from agentflow.workflow.errors import DefinitionError, InvalidInput, NotDone
from agentflow.workflow.files import noticing_files, unstored
from agentflow.workflow.loading import authors_line
from agentflow.workflow.retry import Retry
from audit import attachments, codec
from audit.cipher import Unreadable
from audit.outages import DATABASE_LOST
from audit.states import Diverged

logger = logging.getLogger(__name__)

# `sys.exit()` in a step must fail that step, not take a thread of the worker.
_AUTHORS_ERRORS = (Exception, SystemExit, asyncio.CancelledError)
_LONGEST_MESSAGE = 2000
_thread = threading.local()


def known_workflows() -> list[str]:
    return [f"{name}:{version}" for name, version in workflows.entries]


def advance(run_id: UUID, leases: Leases) -> None:
    try:
        if leases.draining.is_set():
            return
        if claimed := statements.claim(run_id, settings.AGENTFLOW_LEASE, known_workflows()):
            run, now = claimed
            with leases.holding(run.id, run.epoch) as lease:
                Runner(Hold(run, now, leases), lease).go()
    except LeaseLost:
        logger.warning("Run %s was taken from this worker, which leaves it alone.", run_id)
    except DATABASE_LOST:
        logger.warning("Run %s waits for the database to come back.", run_id)
    finally:
        connection.close()


class Runner:
    def __init__(self, hold: Hold, lease: Lease) -> None:
        self._hold, self._lease = hold, lease
        self._workflow = workflows.entries[hold.run.workflow, hold.run.version]
        self._messages: list[bytes] = []
        self._inherited = True
        """Whether an attempt in flight was started by an earlier holder of the run."""

    def go(self) -> None:
        hold = self._hold
        while hold.is_held:
            try:
                if hold.run.stand == Stand.CALL:
                    self._go_on_with_call()
                elif hold.run.stand == Stand.JOIN:
                    hold.commit(children.join)
                else:
                    self._run_step()
            except (Unreadable, Diverged) as error:
                self._fail("damaged", str(error))
            self._inherited = False

    def _run_step(self) -> None:
        hold, workflow, run = self._hold, self._workflow, self._hold.run
        stored = hold.state = hold.state or run.read_state()
        step = workflow.steps.get(run.step)
        if step is None:
            self._fail("no_migration", f"The workflow {workflow.name!r} no longer has a step {run.step!r}.")
            return
        lent = RunScope(run, self._messages, in_step=True)

        def work() -> stepping.Change:
            try:
                typed = state.from_tree(workflow.state, stored.tree)
                context = stepping.context_for(run, hold.now())
            except InvalidInput as error:
                raise _NoMigration(f"The stored state does not fit the code: {error}") from None
            move = _finish(step.function(typed, context), step.timeout)
            return stepping.prepare(workflow, step, run, typed, move)

        try:
            make_move = self._run_authors_code(work, lent, step.timeout, step.retry)
        except _NoMigration as error:
            self._fail("no_migration", str(error))
        except _AUTHORS_ERRORS as error:
            self._stumble(error, step.retry)
        else:
            hold.commit(lambda t: _unless_cancelled(t, lent.store_messages, make_move))
            lent.remember_messages(hold.run)

    def _stumble(self, error: BaseException, retry: Retry) -> None:
        where = authors_line(error)
        run = self._hold.run
        # The message may quote users' data, so it goes to the encrypted record and not to the log.
        logger.warning("Step %s of run %s raised %s at %s.", run.step, run.id, type(error).__name__, where)
        if isinstance(error, DefinitionError | InvalidInput | codec.Unstorable):
            retry = Retry(attempts=1)
        message, detail = _describe(error), {"where": where, "traceback": "".join(traceback.format_exception(error))}
        self._hold.commit(lambda t: recovery.stumble(t, retry, "error", message, **detail))

    def _go_on_with_call(self) -> None:
        hold = self._hold
        effect = hold.effect = hold.effect or Effect.objects.get(id=hold.run.move["effect"])
        effect.run = hold.run
        action = actions.get(effect.action, effect.action_version)
        if effect.status in CONCLUDED:
            hold.commit(lambda t: effects.conclude(t, t.effect()))
        elif action is None:
            self._fail("no_migration", f"Version {effect.action_version} of {effect.action!r} is no longer loaded.")
        elif effect.in_flight and self._inherited:
            message = "Its worker was lost, or it outlived its timeout."
            hold.commit(lambda t: effects.miss(t, t.effect(), action, None, message))
        else:
            self._attempt(effect, action)

    def _attempt(self, effect: Effect, action: Action) -> None:
        hold, encoded = self._hold, effect.encoded_arguments
        connection.close()
        try:
            arguments = action.restore(encoded)
        except _AUTHORS_ERRORS as error:
            message = f"The stored arguments no longer fit {action.name}: {_describe(error)}"
            hold.commit(lambda t: effects.give_up(t, t.effect(), "changed", message))
            return
        if not effect.in_flight:
            hold.commit(lambda t: _start_if_allowed(t, t.effect(), action))
            return
        attempt = effect.attempts
        lent = RunScope(hold.run, self._messages, in_step=False)
        try:
            result = self._run_authors_code(
                lambda: _finish(action.run(arguments, effect.key), action.timeout), lent, action.timeout, action.retry
            )
        except _AUTHORS_ERRORS as raised:
            failure, message = raised, _describe(raised)
            level = logging.INFO if isinstance(raised, NotDone) else logging.WARNING
            logger.log(level, "%s of run %s raised %s.", action.name, hold.run.id, type(raised).__name__)
            self._record(
                effect, attempt, {"message": message}, lambda t: effects.miss(t, t.effect(), action, failure, message)
            )
        else:
            outcome, files = _store(result)
            self._record(effect, attempt, outcome, lambda t: _succeed(t, lent, outcome, files))
            lent.remember_messages(hold.run)

    def _record(self, effect: Effect, attempt: int, outcome: dict[str, Any], change: stepping.Change) -> None:
        def note_late() -> None:
            with changing(effect.run_id) as t:
                effects.note_late(t, t.effect(effect.id), attempt, outcome)

        try:
            self._hold.commit(change)
        except LeaseLost:
            self._hold.persist(note_late)
            raise

    def _run_authors_code(self, work: Callable[[], Any], lent: RunScope, timeout: timedelta, retry: Retry) -> Any:
        """With no lock, no transaction and no connection."""
        connection.close()
        token = scope.current.set(lent)
        try:
            with self._lease.limited_to(timeout, retry):
                return work()
        finally:
            scope.current.reset(token)

    def _fail(self, cause: str, message: str) -> None:
        self._hold.commit(lambda t: t.fail(cause, message))


class _NoMigration(Exception):
    pass


def _unless_cancelled(t: Transition, *changes: stepping.Change) -> None:
    if t.run.interrupt != Interrupt.CANCEL:
        for change in changes:
            change(t)


def _start_if_allowed(t: Transition, effect: Effect, action: Action) -> None:
    if effect.approval_id and not effect.attempts and (refusal := asking.why_not_approved(t, effect)):
        effects.give_up(t, effect, *refusal)
    elif not effects.may_repeat(t, effect, action):
        effects.give_up(t, effect, "error", "Its key is too old to be trusted, so it was not tried again.")
    else:
        effects.start(t, effect)


def _store(result: object) -> tuple[dict[str, Any], dict[UUID, bytes]]:
    """The call has happened, so nothing about its result may raise."""
    try:
        with noticing_files() as files:
            # Wrapped as deeply as events and outcomes will wrap it, so that no later encoding can hit the limit.
            return {"result": codec.decode(codec.encode([[result]]))[0][0]}, unstored(files)
    except _AUTHORS_ERRORS as error:
        return {"unstorable": _describe(error)}, {}


def _succeed(t: Transition, lent: RunScope, outcome: dict[str, Any], files: dict[UUID, bytes]) -> None:
    if files:
        t.need_lock()
        attachments.store(t.run.keyring, files)
    lent.store_messages(t)
    effect = t.effect()
    effects.succeed(t, effect, outcome)
    effects.conclude(t, effect)


def _finish(returned: Any, timeout: timedelta) -> Any:
    """The value of a `def`, or of an `async def` on this thread's own event loop, which clients can stay bound to."""
    if not inspect.isawaitable(returned):
        return returned
    if not hasattr(_thread, "loop"):
        _thread.loop = asyncio.Runner()
    return _thread.loop.run(_within(returned, timeout), context=copy_context())


async def _within(work: Awaitable[Any], timeout: timedelta) -> Any:
    async with asyncio.timeout(timeout.total_seconds()):
        return await work


def _describe(error: BaseException) -> str:
    text = str(error)[:_LONGEST_MESSAGE]
    if text and isinstance(error, NotDone | DefinitionError | InvalidInput | codec.Unstorable):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
