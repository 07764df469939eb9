"""Taking one safeguard out of a chaos run's workers, to show that the judge notices. The product has no such switch."""

import os
import sys
import threading
from unittest import mock

VARIABLE = "CHAOS_SABOTAGE"


def _without_fencing():
    """Every epoch passes for the worker's own, so one that has lost its lease still commits."""
    from agentflow.engine.worker.holding import Hold

    take_hold = Hold.__init__

    def take_hold_for_ever(hold, *arguments, **named):
        take_hold(hold, *arguments, **named)
        assert hold._epoch == hold.run.epoch
        hold._epoch = mock.ANY

    Hold.__init__ = take_hold_for_ever


def _without_intent():
    """The call is made first, and only then is it recorded as started, so a crash leaves no trace of the attempt."""
    from agentflow.engine.calls import attempts
    from agentflow.engine.calls.calling import Caller

    record_start = attempts.start

    def call_and_then_record(caller):
        effect, action = caller._effect, caller._action
        result = action.run(action.restore(effect.encoded_arguments), effect.key)

        def start(t):
            t.yielding = False
            record_start(t, t.effect(), action)

        caller._hold.commit(start)
        caller._hold.commit(lambda t: caller._succeed(t, {"result": result}, {}))

    mock.patch.object(attempts, "start", return_value=None).start()
    mock.patch.object(Caller, "go_on", call_and_then_record).start()


def _without_checkpoints():
    """An agent that has lost a worker pays for its earlier turns again, as one that started afresh would."""
    from agentflow.agents import providers
    from agentflow.engine.calls.calling import Caller

    attempt, reply, resumed = Caller._attempt, providers.reply, threading.local()

    def note_and_attempt(caller, arguments):
        resumed.is_true = caller._effect.attempts > 1
        attempt(caller, arguments)

    def reply_from_the_start(choice, history, parameters, **named):
        for _ in range(2 * resumed.is_true):
            reply(choice, history[:1], parameters, **named)
        return reply(choice, history, parameters, **named)

    Caller._attempt, providers.reply = note_and_attempt, reply_from_the_start


SABOTAGES = {"fencing": _without_fencing, "intent": _without_intent, "checkpoints": _without_checkpoints}


def apply_if_asked():
    if os.environ.get(VARIABLE) and sys.argv[1] in ("worker", "advance-alone"):
        SABOTAGES[os.environ[VARIABLE]]()
