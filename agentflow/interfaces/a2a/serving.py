"""A2A's JSON-RPC methods, answered from our own rows."""

import hashlib
import logging
import math
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar
from uuid import UUID

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers import RequestHandler
from a2a.server.request_handlers.request_handler import validate_request_params
from a2a.server.request_handlers.response_helpers import build_error_response
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils import errors as a2a
from google.protobuf.json_format import MessageToDict, ParseDict
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from agentflow.accounts.models import Account
from agentflow.accounts.scopes import Scope
from agentflow.engine import controls
from agentflow.engine.transition import IllegalTransition
from agentflow.interfaces.a2a import card, errors, listing, messages, pushing, tasks
from agentflow.interfaces.callbacks import subscribing
from agentflow.interfaces.callbacks.models import Callback
from agentflow.interfaces.problems import Problem, invalid
from agentflow.interfaces.visits import Own, Visit
from agentflow.live.concurrency import while_connected
from agentflow.live.holding import MAX_HOLD_SECONDS, Message, Receive, Send
from audit.text import storable

# It would log what callers sent, with a traceback for each of their mistakes.
logging.getLogger("a2a").setLevel(logging.CRITICAL)

T = TypeVar("T")
_AT_REST = (*tasks.ENDED.values(), tasks.INPUT_REQUIRED, tasks.AUTH_REQUIRED)
_CANCEL_SECONDS = 10
_BY_STATUS = {403: a2a.InvalidRequestError, 401: a2a.InvalidRequestError, 409: a2a.UnsupportedOperationError}


async def answer(visit: Visit, scope: Message, receive: Receive, send: Send) -> None:
    request = Request(scope, receive)
    response: Response | None
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if request.method != "POST":
        response = _refusal(
            405, -32600, "Send a POST. The agent card is at /.well-known/agent-card.json.", Allow="POST"
        )
    elif media_type not in ("application/json", "application/a2a+json"):
        response = _refusal(415, -32005, "Send the body as application/json.")
    else:
        response = await _call(visit, request)
    if response:
        await response(scope, receive, send)


async def _call(visit: Visit, request: Request) -> Response | None:
    """None if the caller hangs up first. That ends its wait, and never its task."""
    try:
        await request.body()
    except ClientDisconnect:
        return None
    # The SDK tries the method's name first, and those of 0.3 differ. It also takes any 1.x for 1.0.
    if request.headers.get("a2a-version", "").split(".")[:2] != card.VERSION.split("."):
        why = f"This agent speaks only A2A {card.VERSION}. Send the header `A2A-Version: {card.VERSION}`."
        return JSONResponse(build_error_response(await _id_of(request), a2a.VersionNotSupportedError(message=why)))
    response = None

    async def dispatch() -> None:
        nonlocal response
        response = await JsonRpcDispatcher(Handler(visit)).handle_requests(request)

    await while_connected(dispatch(), request.receive)
    return response


async def _id_of(request: Request) -> str | int | None:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        given = (await request.json())["id"]
        return storable(given) if isinstance(given, str) else given if isinstance(given, int) else None
    return None


async def answer_card(visit: Visit | None, scope: Message, receive: Receive, send: Send) -> None:
    if scope["method"] not in ("GET", "HEAD"):
        response = _refusal(405, -32600, "Send a GET.", Allow="GET, HEAD")
    else:
        try:
            response = _cacheable(await visit.do(None, card.for_caller) if visit else card.for_caller(None), scope)
        except Problem as problem:
            response = _refusal(problem.status, -32603, problem.detail)
    await response(scope, receive, send)


def _cacheable(content: dict[str, Any], scope: Message) -> Response:
    whole = JSONResponse(content)
    tag = f'"{hashlib.sha256(whole.body).hexdigest()[:32]}"'
    response = Response(status_code=304) if tag in Request(scope).headers.get("if-none-match", "") else whole
    response.headers.update({"ETag": tag, "Cache-Control": "private, max-age=60", "Vary": "Authorization"})
    return response


def _refusal(status: int, code: int, message: str, **headers: str) -> Response:
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": message}}, status, headers)


@contextmanager
def _in_its_own_words() -> Iterator[None]:
    try:
        yield
    except Own as refusal:
        raise getattr(a2a, f"{type(refusal).__name__}Error")(message=str(refusal)) from None
    except Problem as problem:
        kind = a2a.InternalError if problem.status >= 500 else _BY_STATUS.get(problem.status, a2a.InvalidParamsError)
        raise kind(message=problem.detail[:2000]) from None


class Handler(RequestHandler):
    def __init__(self, visit: Visit) -> None:
        self._visit = visit

    @validate_request_params
    async def on_message_send(self, params: types.SendMessageRequest, context: ServerCallContext) -> types.Task:
        history = _history(params.configuration)
        # A2A would have it wait for good, but a proxy would cut that off, and the caller never learn the task's id.
        seconds = 0 if params.configuration.return_immediately else MAX_HOLD_SECONDS
        async for task in self._watch(await self._receive(params), seconds, history):
            if task["status"]["state"] in _AT_REST:
                break
        return _task(task)

    @validate_request_params
    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        history = _history(params.configuration)
        async for event in self._stream(await self._receive(params), history, ends_at_a_question=True):
            yield event

    @validate_request_params
    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        run = await self._do(Scope.READ_RUNS, lambda account: tasks.find(account, params.id))
        if run.status in tasks.ENDED:
            raise a2a.UnsupportedOperationError(message="This task has ended. Get it instead.")
        async for event in self._stream(run.id, None, ends_at_a_question=False):
            yield event

    @validate_request_params
    async def on_get_task(self, params: types.GetTaskRequest, context: ServerCallContext) -> types.Task:
        history = _history(params)
        return _task(
            await self._do(Scope.READ_RUNS, lambda me: tasks.describe(tasks.find(me, params.id), history=history))
        )

    @validate_request_params
    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        _history(params)
        page = await self._do(Scope.READ_RUNS, lambda account: listing.page(account, _plain(params)))
        return ParseDict(page, types.ListTasksResponse())

    @validate_request_params
    async def on_cancel_task(self, params: types.CancelTaskRequest, context: ServerCallContext) -> types.Task:
        def cancel(account: Account) -> UUID:
            run = tasks.find(account, params.id)
            try:
                if run.status not in tasks.ENDED:
                    return controls.cancel(run.id, account.username).id
            except IllegalTransition:
                pass
            raise errors.TaskNotCancelable("This task has ended.")

        # A running run is cancelled at its next commit.
        async for task in self._watch(await self._do(Scope.OPERATE_RUNS, cancel), _CANCEL_SECONDS, None):
            if task["status"]["state"] in tasks.ENDED.values():
                break
        return _task(task)

    @validate_request_params
    async def on_create_task_push_notification_config(
        self, params: types.TaskPushNotificationConfig, context: ServerCallContext
    ) -> types.TaskPushNotificationConfig:
        def create(account: Account) -> dict[str, Any]:
            run, target = tasks.find(account, params.task_id), pushing.target_of(_plain(params))
            subscribing.to_run(run, target)
            return pushing.describe(run, target)

        return ParseDict(await self._do(Scope.READ_RUNS, create), types.TaskPushNotificationConfig())

    @validate_request_params
    async def on_get_task_push_notification_config(
        self, params: types.GetTaskPushNotificationConfigRequest, context: ServerCallContext
    ) -> types.TaskPushNotificationConfig:
        for config in await self._configs(params.task_id):
            if config.id == params.id:
                return config
        raise a2a.TaskNotFoundError(message="This task has no such push configuration.")

    @validate_request_params
    async def on_list_task_push_notification_configs(
        self, params: types.ListTaskPushNotificationConfigsRequest, context: ServerCallContext
    ) -> types.ListTaskPushNotificationConfigsResponse:
        return types.ListTaskPushNotificationConfigsResponse(configs=await self._configs(params.task_id))

    @validate_request_params
    async def on_delete_task_push_notification_config(
        self, params: types.DeleteTaskPushNotificationConfigRequest, context: ServerCallContext
    ) -> None:
        def delete(account: Account) -> None:
            Callback.objects.filter(id=subscribing.id_of(tasks.find(account, params.task_id), params.id)).delete()

        await self._do(Scope.READ_RUNS, delete)

    async def on_get_extended_agent_card(
        self, params: types.GetExtendedAgentCardRequest, context: ServerCallContext
    ) -> types.AgentCard:
        return ParseDict(await self._do(Scope.START_RUNS, card.for_caller), types.AgentCard())

    async def _do(self, scope: Scope, work: Callable[[Account], T]) -> T:
        with _in_its_own_words():
            return await self._visit.do(scope, work)

    async def _receive(self, params: types.SendMessageRequest) -> UUID:
        # Checked first, or the message would be acted on and then answered with a refusal.
        await self._do(Scope.READ_RUNS, lambda account: None)
        scope = Scope.SIGNAL_RUNS if params.message.task_id else Scope.START_RUNS
        return await self._do(scope, lambda account: messages.receive(account, _plain(params)).id)

    async def _configs(self, task_id: str) -> list[types.TaskPushNotificationConfig]:
        def read(account: Account) -> list[dict[str, Any]]:
            run = tasks.find(account, task_id)
            return [pushing.describe(run, each.target) for each in Callback.objects.filter(run=run).order_by("id")]

        return [ParseDict(each, types.TaskPushNotificationConfig()) for each in await self._do(Scope.READ_RUNS, read)]

    async def _watch(self, run_id: UUID, seconds: float, history: int | None) -> AsyncIterator[dict[str, Any]]:
        def read(account: Account) -> dict[str, Any]:
            return tasks.describe(tasks.find(account, str(run_id)), history=history)

        with _in_its_own_words():
            async for task in self._visit.watch(Scope.READ_RUNS, run_id, read, seconds):
                yield task

    async def _stream(self, run_id: UUID, history: int | None, *, ends_at_a_question: bool) -> AsyncIterator[Event]:
        """It stays open while a reviewer is waited for, since the task then goes on with no message."""
        told = None
        async for task in self._watch(run_id, math.inf, history):
            ids, state = {"taskId": task["id"], "contextId": task["contextId"]}, task["status"]["state"]
            if told is None:
                yield _task(task)
            is_over = state in tasks.ENDED.values() or (ends_at_a_question and state == tasks.INPUT_REQUIRED)
            if is_over or told not in (None, tasks.stands_for(task)):
                for artifact in task["artifacts"]:
                    yield ParseDict({**ids, "artifact": artifact, "lastChunk": True}, types.TaskArtifactUpdateEvent())
                yield ParseDict({**ids, "status": task["status"]}, types.TaskStatusUpdateEvent())
            if is_over:
                return
            told = tasks.stands_for(task)


def _task(task: dict[str, Any]) -> types.Task:
    # A state may be nested a hundred deep, and each level is two of protobuf's.
    return ParseDict(task, types.Task(), max_recursion_depth=300)


def _plain(params: Any) -> dict[str, Any]:
    try:
        return MessageToDict(params)
    except ValueError:
        raise invalid({"params": "A number or a time in it is out of range"}) from None


def _history(params: Any) -> int | None:
    if params.history_length < 0:
        raise a2a.InvalidParamsError(message="historyLength must not be negative.")
    return int(params.history_length) if params.HasField("history_length") else None
