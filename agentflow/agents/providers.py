"""One request to a model, through pydantic-ai, and what each kind of failure means for the run."""

import asyncio
import os
import threading
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING

from pydantic_ai import exceptions
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters, infer_model

from agentflow.workflow.errors import NotDone, TryAgain

if TYPE_CHECKING:
    from agentflow.agents.agent import ModelChoice

# Under the action's own timeout, so that the request is dropped before the engine gives up on its thread.
TIMEOUT_SECONDS = 9 * 60

_ADVICE = {
    exceptions.ModelNotFoundError: "Check the model's name and the provider's address",
    exceptions.ModelQuotaExceededError: "Add credit with the provider",
    exceptions.ModelContextWindowExceededError: "Choose a model with a longer context",
    exceptions.ModelRequestRejectedError: "Change the agent or its model",
}
_UNUSABLE = {"length": "was cut off at its limit of tokens", "content_filter": "was stopped by the provider's filter"}
_making = threading.Lock()


class TooLong(NotDone):
    """The context does not fit the model, though a shorter one might."""


class CutOff(NotDone):
    """The reply ended at the model's limit of tokens, though a shorter one might not."""


def reply(
    choice: "ModelChoice", history: list[ModelMessage], parameters: ModelRequestParameters, *, prompt_version: str
) -> tuple[ModelResponse, str]:
    """A model's next reply, and that model's name."""
    model = _choose(choice)
    with _making:
        loop = _loop()
    try:
        response = asyncio.run_coroutine_threadsafe(_request(model, history, parameters), loop).result()
    except (exceptions.AgentRunError, exceptions.UserError, TimeoutError) as error:
        raise _meaning_of(error, model.model_name) from error
    by = response.model_name or model.model_name
    if problem := _UNUSABLE.get(response.finish_reason or ""):
        kind = CutOff if response.finish_reason == "length" else NotDone
        raise kind(f"The reply of {by} {problem}. Change the model or its settings, then retry the run.")
    return response, by


async def _request(model: Model, history: list[ModelMessage], parameters: ModelRequestParameters) -> ModelResponse:
    async with asyncio.timeout(TIMEOUT_SECONDS):
        # The engine counts and schedules every attempt, so the provider's SDK must make none of its own.
        return await model_request(
            model, history, model_settings={"max_retries": 0}, model_request_parameters=parameters
        )


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """A client is bound to one event loop, and an author's `Model` is shared by all of a worker's threads."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="agentflow-models", daemon=True).start()
    return loop


def _choose(choice: "ModelChoice") -> Model:
    if callable(choice) and not isinstance(choice, Model):
        choice = choice()
    if isinstance(choice, Model):
        return choice
    name = choice or os.environ.get("AGENTFLOW_MODEL", "").strip()
    if not name:
        raise NotDone("No model is set. Set AGENTFLOW_MODEL to provider:model for the worker, then retry the run.")
    try:
        with _making:
            return _named(name)
    except ImportError as error:
        raise NotDone(f"The model {name} needs a package that the worker lacks. {error}") from error
    except Exception as error:  # Each provider's SDK has its own type for a missing key.
        raise NotDone(f"The model {name} cannot be used. Correct that, then retry the run. {error}") from error


@cache
def _named(name: str) -> Model:
    return infer_model(name)


def _meaning_of(error: Exception, name: str) -> NotDone:
    if isinstance(error, exceptions.ModelAuthenticationError):
        # Without the provider's words, which can quote the key.
        return NotDone(
            f"The provider of {name} refused the credentials. Check the worker's API key, then retry the run."
        )
    for kind, advice in _ADVICE.items():
        if isinstance(error, kind):
            meaning = TooLong if kind is exceptions.ModelContextWindowExceededError else NotDone
            return meaning(f"The provider of {name} refused the request. {advice}, then retry the run. {error}")
    if isinstance(error, exceptions.UserError | exceptions.ContentFilterError | exceptions.OutputTokenLimitExceeded):
        return NotDone(f"{name} cannot serve this agent. Change the agent or its model, then retry the run. {error}")
    wait = error.retry_after if isinstance(error, exceptions.ModelAPIError) else None
    after = timedelta(seconds=min(wait, 86_400)) if wait else None
    return TryAgain(f"{name} did not answer. {str(error) or 'It took too long.'}", after=after)
