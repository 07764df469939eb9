"""What a worker does with a run that stands at a call: check it, make it, or find out what became of it."""

import logging
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any
from uuid import UUID

from django.db import connection

from agentflow.engine import recovery, signals
from agentflow.engine.calls import attempts, credentials, effects, late_words
from agentflow.engine.costs import ledger
from agentflow.engine.models import CostOutcome, Effect
from agentflow.engine.obstacles import testimony, turns
from agentflow.engine.reviews import asking, policing
from agentflow.engine.statuses import CONCLUDED
from agentflow.engine.transition import Change, Transition, changing
from agentflow.engine.versions import deploys
from agentflow.engine.worker import shielding, timings
from agentflow.engine.worker.holding import Hold, LeaseLost
from agentflow.engine.worker.leases import Lease
from agentflow.engine.worker.lending import Known, RunScope
from agentflow.engine.worker.shielding import AUTHORS_ERRORS, describe
from agentflow.workflow import limits, redacting
from agentflow.workflow.actions import Action, actions, call_with
from agentflow.workflow.costs import Charge
from agentflow.workflow.errors import DefinitionError, NotDone, TryAgain
from agentflow.workflow.files import noticing_files, unstored
from audit import attachments, codec
from audit.database import rows
from audit.database.outages import DATABASE_LOST
from audit.seals import witness

logger = logging.getLogger(__name__)

Files = dict[UUID, bytes]


def go_on(hold: Hold, lease: Lease, known: Known, *, inherited: bool) -> None:
    """Make one commit's progress. `inherited` says that an attempt in flight was started by an earlier holder."""
    effect = hold.effect = hold.effect or hold.persist(lambda: rows.by_id(Effect, hold.run.move["effect"]))
    effect.run = hold.run
    action = actions.get(effect.action, effect.action_version)
    if effect.status in CONCLUDED:
        hold.commit(lambda t: effects.conclude(t, t.effect()))
    elif action is None:
        hold.commit(lambda t: deploys.do_without_action(t, t.effect()))
    elif effect.in_flight and inherited:
        message = "Its worker was lost, or it outlived its timeout."
        hold.commit(lambda t: effects.miss(t, t.effect(), action, None, message))
    else:
        Caller(hold, lease, RunScope(hold, known, in_step=False), effect, action).go_on()


class Caller:
    def __init__(self, hold: Hold, lease: Lease, lent: RunScope, effect: Effect, action: Action) -> None:
        self._hold, self._lease, self._lent, self._effect, self._action = hold, lease, lent, effect, action

    def go_on(self) -> None:
        effect, action, encoded = self._effect, self._action, self._effect.encoded_arguments
        try:
            arguments = action.restore(encoded)
        except AUTHORS_ERRORS as error:
            self._give_up("changed", f"The stored arguments no longer fit {action.name}: {describe(error)}")
            return
        if effect.in_flight:
            self._attempt(arguments)
        elif effect.reconciling:
            self._reconcile(arguments)
        # After an attempt of unknown outcome, it may be this very call that has moved the world on.
        elif effect.uncertain or action.precondition is None or self._precondition_holds(arguments):
            self._commit_unless_settled(lambda t: _start_if_allowed(t, t.effect(), action))

    def _precondition_holds(self, arguments: dict[str, Any]) -> bool:
        """If not, the run has been moved on."""
        precondition, refusal = self._action.precondition, f"The precondition of {self._action.name} no longer holds."
        assert precondition is not None
        try:
            holds = self._run(lambda: call_with(precondition, arguments))
            if holds is None:
                refusal = f"The precondition of {self._action.name} returned None, and only True lets the call run."
            if holds:
                # Or a precondition slower than the time slice would be checked for ever.
                self._hold.renew_slice()
                return True
        except AUTHORS_ERRORS as error:
            if not _is_no(error):
                self._stumble("Its precondition could not be checked.", error)
                return False
            refusal = describe(error) if str(error) else refusal
        self._give_up("precondition", refusal)
        return False

    def _attempt(self, arguments: dict[str, Any]) -> None:
        effect, action = self._effect, self._action
        self._lent.charges, was_limited = [], effect.was_limited

        mark = ""

        def call() -> Any:
            nonlocal mark
            mark = "" if effect.read_only else self._tell_the_witness()
            if self._hold.has_stalled(effects.time_to_begin(action)):
                raise effects.Stalled("Its worker stalled before making the call, and did not make it.")
            return action.run(arguments, effect.key)

        try:
            with timings.Timing("call", self._hold.run, self._hold.now()):
                result = self._run(call)
        except AUTHORS_ERRORS as raised:
            failure, message = raised, describe(raised)
            level = logging.INFO if isinstance(raised, NotDone) else logging.WARNING
            logger.log(level, "%s of run %s raised %s.", action.name, effect.run_id, type(raised).__name__)
            if mark and isinstance(raised, NotDone):
                testimony.note_end(mark, "nothing", self._hold.now())
            charges = self._charges(may_have_cost=not isinstance(raised, NotDone))
            self._record(
                {"message": message}, {}, charges, lambda t: effects.miss(t, t.effect(), action, failure, message)
            )
        else:
            if mark:
                testimony.note_end(mark, "done", self._hold.now())
            outcome, files = _store(result, action)
            self._record(outcome, files, self._charges(may_have_cost=True), lambda t: self._succeed(t, outcome, files))
            self._lent.remember_messages(self._hold.run)
        if was_limited:
            self._call_the_next()

    def _tell_the_witness(self) -> str:
        try:
            return testimony.note_start(self._hold.run, self._effect, self._hold.now())
        except OSError as error:
            logger.error("The witness in %s cannot be written to: %s.", witness.folder(), error.strerror)
            raise effects.Stalled(
                f"Its worker could not tell the witness ({error.strerror}), so did not make it."
            ) from None

    def _call_the_next(self) -> None:
        """The scheduler would too, but only four times a second."""
        with suppress(*DATABASE_LOST), closing(connection):
            for run_id in turns.due(self._action.name):
                turns.call(run_id)

    def _charges(self, *, may_have_cost: bool) -> list[Charge]:
        reported = list(self._lent.charges or ())
        return [Charge()] if may_have_cost and self._action.metered and not reported else reported

    def _reconcile(self, arguments: dict[str, Any]) -> None:
        action, asked_at = self._action, self._hold.now()
        if action.reconcile is None:
            self._give_up("changed", f"{action.name} no longer has a reconcile=.")
            return
        try:
            result = action.read_finding(self._run(lambda: action.look_for(arguments, self._effect.key)))
        except AUTHORS_ERRORS as error:
            if _is_no(error):
                self._hold.commit(lambda t: effects.find_nothing(t, t.effect(), action, asked_at))
            else:
                self._stumble("The world could not be asked whether it happened.", error)
        else:
            outcome, files = _store(result, action)
            self._hold.commit(lambda t: self._succeed(t, outcome, files, found=True))

    def _run(self, work: Callable[[], Any]) -> Any:
        timeout, retry = self._action.timeout, self._action.retry
        try:
            if self._action.credentials:
                self._lent.credentials = credentials.lend(self._effect, self._action)
            return shielding.run(lambda: shielding.finish(work(), timeout), self._lease, self._lent, timeout, retry)
        finally:
            # A task or a thread that the action left behind still has the scope.
            self._lent.credentials = {}

    def _record(self, outcome: dict[str, Any], files: Files, charges: list[Charge], change: Change) -> None:
        effect, attempt = self._effect, self._effect.attempts
        ended = CostOutcome.FAILED if "message" in outcome else CostOutcome.DONE

        def end_attempt(t: Transition) -> None:
            t.run.lost_workers = 0
            ledger.record(t, effect, attempt, charges, ended)
            change(t)

        def note_late() -> None:
            with changing(effect.run_id) as t:
                if t.run.erased_at:
                    late_words.keep_what_can_be(t, effect, outcome)
                    return
                # The answer to an earlier try can be lost with the connection although its commit was not.
                if late_words.is_kept(effect, attempt):
                    return
                attachments.store(t.run.keyring, files)
                # A read's late result is not used, and so was paid for in vain.
                is_unused = effect.read_only and ended == CostOutcome.DONE
                ledger.record(t, effect, attempt, charges, CostOutcome.LATE if is_unused else ended)
                late_words.keep(t, t.effect(effect.id), attempt, outcome)
                if charges:
                    ledger.forget_lost(effect, attempt)

        try:
            self._hold.commit(end_attempt)
        except LeaseLost:
            self._hold.persist(note_late)
            raise

    def _succeed(self, t: Transition, outcome: dict[str, Any], files: Files, *, found: bool = False) -> None:
        if files:
            t.need_lock()
            attachments.store(t.run.keyring, files)
        self._lent.store_messages(t)
        effect = t.effect()
        if found:
            effects.note(t, effect, "found")
        effects.succeed(t, effect, outcome)
        effects.conclude(t, effect)

    def _stumble(self, what: str, error: BaseException) -> None:
        logger.warning("A check on %s of run %s raised %s.", self._action.name, self._hold.run.id, type(error).__name__)
        message, retry = f"{what} {describe(error)}", self._action.retry
        if isinstance(error, DefinitionError):
            self._give_up("error", message)
        else:
            at_least = error.after if isinstance(error, TryAgain) else None
            self._commit_unless_settled(lambda t: recovery.stumble_in_check(t, retry, message, at_least))

    def _give_up(self, cause: str, message: str) -> None:
        self._commit_unless_settled(lambda t: effects.give_up(t, t.effect(), cause, message))

    def _commit_unless_settled(self, change: Change) -> None:
        """While the checks ran, a late word may have shown the call to be made, or a signal have withdrawn it."""

        def checked(t: Transition) -> None:
            effect = t.effect()
            if effect.status in CONCLUDED:
                effects.conclude(t, effect)
            elif effect.uncertain or not (effects.take_late_success(t, effect) or signals.withdraw_if_told(t)):
                change(t)

        self._hold.commit(checked)


def _is_no(error: BaseException) -> bool:
    return isinstance(error, NotDone) and not isinstance(error, TryAgain)


def _start_if_allowed(t: Transition, effect: Effect, action: Action) -> None:
    if effect.uncertain:
        if effects.may_repeat(t, effect, action):
            attempts.start(t, effect, action)
        else:
            effects.find_out(t, effect, action, "Its key is too old to be trusted, so it was not tried again.")
    elif refusal := (asking.why_not_approved(t, effect) if effect.approval_id else None) or policing.why_refused(
        t, effect
    ):
        effects.give_up(t, effect, *refusal)
    else:
        attempts.start(t, effect, action)


def _store(result: object, action: Action) -> tuple[dict[str, Any], Files]:
    """The call has happened, so nothing about its result may raise."""
    try:
        with noticing_files() as files:
            # Wrapped as deeply as events and outcomes will wrap it, so that no later encoding can hit the limit.
            encoded = limits.require_size(codec.encode([[result]]), "The result")
        if any(map(redacting.is_in, unstored(files).values())):
            return {"unstorable": "A file in it holds a credential."}, {}
        stored = redacting.from_value(codec.decode(encoded)[0][0])
        # Validating is what notices a sensitive value.
        with suppress(*AUTHORS_ERRORS):
            if action.has_sensitive_result:
                action.restore_result(codec.decode(codec.encode(stored)))
        return {"result": stored}, unstored(files)
    except AUTHORS_ERRORS as error:
        return {"unstorable": describe(error)}, {}
