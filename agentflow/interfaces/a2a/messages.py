"""A caller's message: it starts a run, or answers one that waits for a signal. It never decides anything."""

import uuid
from collections.abc import Callable, Mapping
from typing import Any

from django.db import transaction
from pydantic import ValidationError

from agentflow.accounts.models import Account
from agentflow.engine import signals, starting, transition
from agentflow.engine.models import Run
from agentflow.interfaces import listening, starts
from agentflow.interfaces.a2a import pushing, tasks
from agentflow.interfaces.a2a.errors import ContentTypeNotSupported, UnsupportedOperation
from agentflow.interfaces.a2a.models import Received
from agentflow.interfaces.callbacks import subscribing
from agentflow.interfaces.problems import invalid
from agentflow.workflow.definition import workflows
from agentflow.workflow.errors import InvalidInput
from agentflow.workflow.files import field_for_a_file
from audit import clock, codec
from audit.database import rows
from audit.encryption import keys

Message = Mapping[str, Any]
Act = Callable[[], tuple[Run, str]]
"""Does in the caller's transaction what a message asks. Gives the run, and the id of its context."""


def receive(account: Account, request: Mapping[str, Any]) -> Run:
    """The same message's id again does nothing, and gives the same task."""
    message = request["message"]
    if message.get("role") != "ROLE_USER":
        raise invalid({"message.role": "Must be ROLE_USER"})
    push = request.get("configuration", {}).get("taskPushNotificationConfig")
    target = pushing.target_of(push) if push else None
    received = Received(fingerprint=keys.fingerprint(codec.encode(["a2a message", account.pk, message["messageId"]])))
    if earlier := _earlier(account, received, message):
        return earlier
    wishes = {**request.get("metadata", {}), **message.get("metadata", {})}
    act = _answering(account, message, wishes) if message.get("taskId") else _starting(account, message, wishes)
    with transaction.atomic():
        rows.wait_for_twins(received.fingerprint)
        if earlier := _earlier(account, received, message):
            return earlier
        run, context = act()
        kept = {**message, "taskId": str(run.id), "contextId": context, "parts": _without_files(message)}
        received.run, received.at, received.message_box = run, clock.now(), run.cipher.write(kept, received.place)
        received.context = None if message.get("taskId") else fingerprint_of(account, context)
        received.save(force_insert=True)
        if target:
            subscribing.to_run(run, target)
    return run


def fingerprint_of(account: Account, context: str) -> bytes:
    return keys.fingerprint(codec.encode(["a2a context", account.pk, context]))


def _earlier(account: Account, received: Received, message: Message) -> Run | None:
    if (earlier := Received.objects.filter(fingerprint=received.fingerprint).first()) is None:
        return None
    earlier.run = tasks.find(account, str(earlier.run_id))
    is_first = earlier.context is not None
    if earlier.message["parts"] != _without_files(message) or message.get("taskId") != (
        None if is_first else str(earlier.run_id)
    ):
        raise invalid({"message.messageId": "This id was already used for another message"})
    return earlier.run


def _starting(account: Account, message: Message, wishes: Mapping[str, Any]) -> Act:
    starts.require_starter(account)
    loaded = workflows.newest()
    if not isinstance(skill := wishes.get("skill", next(iter(loaded)) if len(loaded) == 1 else None), str):
        raise invalid({"message.metadata.skill": f"Name the skill. There are: {', '.join(loaded) or 'none'}"})
    state, (text, data, files) = starting.find_workflow(skill).state, _parts(message)
    if not isinstance(data, dict | None):
        raise invalid({"message.parts": "The data must be an object: the skill's input"})
    given = dict(data or {})
    needed = [name for name, field in state.model_fields.items() if field.is_required() and field.annotation is str]
    if text and len(open_fields := [name for name in needed if name not in given]) == 1:
        given[open_fields[0]] = text
    elif text and data is None and not files:
        raise ContentTypeNotSupported(f"{skill} takes its input as a data part. The agent card has its schema.")
    if files:
        if (place := field_for_a_file(state)) is None or len(files) > 1:
            raise ContentTypeNotSupported(f"{skill} takes {'one file' if place else 'no file part'}.")
        given[place] = files[0]
    try:
        start = starts.StartIn(
            workflow=skill, input=given, key=None, requested_by=wishes.get("requestedBy"), labels=wishes.get("labels")
        )
    except ValidationError as error:
        raise InvalidInput.from_pydantic(error) from None
    begin = starts.prepare(account, start)
    return lambda: (begin()[0], message.get("contextId") or str(uuid.uuid4()))


def _answering(account: Account, message: Message, wishes: Mapping[str, Any]) -> Act:
    run = tasks.find(account, message["taskId"])
    context = tasks.describe(run, history=0, artifacts=False)["contextId"]
    if message.get("contextId", context) != context:
        raise invalid({"message.contextId": "This task is in another context"})
    wanted = _wanted_by(run)
    usual = wanted.signals[0] if len(wanted.signals) == 1 else listening.MESSAGE
    if (name := wishes.get("signal", usual)) not in wanted.signals:
        raise invalid({"message.metadata.signal": f"Must be {' or '.join(wanted.signals)}"})
    text, data, files = _parts(message)
    if len(files) > 1 or (files and data is not None):
        raise ContentTypeNotSupported("An answer is text, one data part or one file.")
    prepared = signals.prepare(run, name, files[0] if files else text if data is None else data)

    def deliver() -> tuple[Run, str]:
        # A second answer would otherwise be queued, and taken for that of the next question.
        if _wanted_by(transition.lock(run.id).run).since != wanted.since:
            raise UnsupportedOperation("That question has been answered meanwhile.")
        signals.deliver(run.id, prepared, account.username)
        return run, context

    return deliver


def _wanted_by(run: Run) -> listening.Wanted:
    if wanted := listening.wanted_by(run):
        return wanted
    if run.status in tasks.ENDED:
        raise UnsupportedOperation("This task has ended, and takes no more messages.")
    if tasks.state_of(run) == tasks.AUTH_REQUIRED:
        raise UnsupportedOperation("This task waits for a person in agentflow. No message can approve it.")
    raise UnsupportedOperation("This task has asked you nothing.")


def _parts(message: Message) -> tuple[str, Any, list[dict[str, str]]]:
    parts = message["parts"]
    if any("url" in each for each in parts):
        raise ContentTypeNotSupported("No address is fetched. Send the file's bytes.")
    if len(data := [each["data"] for each in parts if "data" in each]) > 1:
        raise invalid({"message.parts": "Send one data part at most"})
    files = [{"name": each.get("filename", "file"), "base64": each["raw"]} for each in parts if "raw" in each]
    return "\n".join(each["text"] for each in parts if "text" in each), _exact(data[0]) if data else None, files


def _exact(value: Any) -> Any:
    """Every number arrives as a double."""
    if isinstance(value, dict):
        return {name: _exact(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_exact(item) for item in value]
    if isinstance(value, int | float) and abs(value) >= tasks.LARGEST_EXACT:
        raise invalid({"message.parts": "A number this large may have been rounded. Send it as a string"})
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _without_files(message: Message) -> list[dict[str, Any]]:
    """The run keeps their content."""
    return [{"text": f"[the file {each.get('filename', '')}]"} if "raw" in each else each for each in message["parts"]]
