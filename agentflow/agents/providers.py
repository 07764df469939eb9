"""Asking a model, or its fallbacks, through pydantic-ai, and what each kind of failure means for the run."""

import asyncio
import os
import re
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from functools import cache
from http import HTTPStatus
from typing import TYPE_CHECKING

from pydantic_ai import exceptions
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters, infer_model

from agentflow.agents import pricing
from agentflow.telemetry import tracebacks, tracing
from agentflow.workflow import costs, redacting
from agentflow.workflow.costs import Charge
from agentflow.workflow.errors import NotDone, TryAgain

if TYPE_CHECKING:
    from agentflow.agents.agent import ModelChoice

# Under the action's own timeout, so that the request is dropped before the engine gives up on its thread.
TIMEOUT_SECONDS = 9 * 60

_ADVICE = {
    exceptions.ModelNotFoundError: "Check the model's name and the provider's address",
    exceptions.ModelQuotaExceededError: "Add credit with the provider",
    exceptions.ModelRequestRejectedError: "Change the agent or its model",
}
_UNUSABLE = {"length": "was cut off at its limit of tokens", "content_filter": "was stopped by the provider's filter"}
# A proxy sends these when it has given up on a provider, which may have done the work all the same.
_MAY_BE_BILLED = (408, 502, 504, 524)
_KEY_VARIABLE = re.compile(r"(API|ACCESS)_KEY$|_TOKEN")
# Where the conventions have another name for a provider than pydantic-ai.
_PROVIDER_NAMES = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "google": "gcp.gemini",
    "google-cloud": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
_making = threading.Lock()


class TooLong(NotDone):
    """The context does not fit the model, though a shorter one might."""


class CutOff(NotDone):
    """The reply ended at the model's limit of tokens, though a shorter one might not."""


class _Filtered(NotDone):
    """The provider will not say this, and asking another would be a way round its filter."""


_LASTING: dict[type[Exception], type[NotDone]] = {
    exceptions.OutputTokenLimitExceeded: CutOff,
    exceptions.ContentFilterError: _Filtered,
    exceptions.UserError: NotDone,
}


def reply(
    choice: "ModelChoice | Sequence[ModelChoice]",
    history: list[ModelMessage],
    parameters: ModelRequestParameters,
    *,
    prompt_version: str,
) -> tuple[ModelResponse, str]:
    """A model's next reply, and that model's name. Of several, each is asked once, until one answers.

    Every request goes in the ledger.
    """
    choices = list(choice) if isinstance(choice, Sequence) and not isinstance(choice, str) else [choice]
    # All of them now, so that a fallback that cannot be made is found before the day on which it is needed.
    models, failures = [_choose(each) for each in choices], list[NotDone]()
    prices, deadline = pricing.own_prices(), time.monotonic() + TIMEOUT_SECONDS
    for index, model in enumerate(models):
        seconds = (deadline - time.monotonic()) / (len(models) - index)
        try:
            with _span_of(model):
                return _ask(model, history, parameters, prompt_version, prices, seconds)
        except (CutOff, _Filtered):
            raise
        except NotDone as failure:
            if isinstance(failure, TooLong) and not failures:
                raise
            failures.append(failure)
    raise _together(failures)


def _span_of(model: Model) -> AbstractContextManager[tracing.Span]:
    """Named as in OpenTelemetry's conventions for generative AI, and without the messages that they allow."""
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDER_NAMES.get(model.system, model.system),
        "gen_ai.request.model": model.model_name,
    }
    return tracing.span(f"chat {model.model_name}", attributes, kind="client")


def _together(failures: list[NotDone]) -> NotDone:
    """If any model may yet answer, all are asked again once the longest wait that one asked for is over."""
    if len(failures) == 1:
        return failures[0]
    message = " ".join(map(str, failures))
    if passing := [each for each in failures if isinstance(each, TryAgain)]:
        return TryAgain(message, after=max(each.after or timedelta() for each in passing))
    return TooLong(message) if any(isinstance(each, TooLong) for each in failures) else NotDone(message)


def _ask(
    model: Model,
    history: list[ModelMessage],
    parameters: ModelRequestParameters,
    prompt_version: str,
    prices: Mapping[str, pricing.Price],
    seconds: float,
) -> tuple[ModelResponse, str]:
    charge = Charge(model=model.model_name, outcome="failed")
    with _making:
        loop = _loop()
    began = time.monotonic()
    try:
        response = asyncio.run_coroutine_threadsafe(_request(model, history, parameters, seconds), loop).result()
    except Exception as error:
        if _was_free(error):
            charge = replace(charge, usd=Decimal(0), input_tokens=0, output_tokens=0)
        _enter(charge, prompt_version, time.monotonic() - began)
        status = error.status_code if isinstance(error, exceptions.ModelHTTPError) else None
        tracing.current.get().fail(str(status or tracebacks.type_of(error)))
        raise _without_keys(_meaning_of(error, model.model_name), model) from error
    took = time.monotonic() - began
    if not (isinstance(response.model_name, str) and response.model_name):
        response = replace(response, model_name=model.model_name)
    charge = pricing.charge_for(response, model.model_name, prices)
    _describe(response, charge)
    if response.finish_reason == "error":
        # pydantic-ai does not raise for it, and what there is of the reply can look whole.
        _enter(replace(charge, outcome="failed"), prompt_version, took)
        raise TryAgain(f"{charge.model} did not answer. Its provider ended the reply with an error.")
    problem = _UNUSABLE.get(response.finish_reason or "")
    _enter(replace(charge, outcome="cut_off" if problem else ""), prompt_version, took)
    if problem:
        kind = CutOff if response.finish_reason == "length" else _Filtered
        raise kind(f"The reply of {charge.model} {problem}. Change the model or its settings, then retry the run.")
    return response, charge.model


def _describe(response: ModelResponse, charge: Charge) -> None:
    attributes: tracing.Attributes = {
        "gen_ai.response.model": charge.model,
        "gen_ai.response.finish_reasons": [response.finish_reason] if response.finish_reason else None,
        "gen_ai.usage.input_tokens": charge.input_tokens,
        "gen_ai.usage.output_tokens": charge.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": charge.cache_read_tokens,
        "gen_ai.usage.cache_creation.input_tokens": charge.cache_write_tokens,
    }
    tracing.current.get().describe(attributes)


def _enter(charge: Charge, prompt_version: str, seconds: float) -> None:
    costs.add(replace(charge, prompt_version=prompt_version, latency_ms=round(seconds * 1000)))


def _was_free(error: Exception) -> bool:
    """Whether the request was refused, or never sent."""
    if isinstance(error, exceptions.ModelHTTPError):
        return error.status_code not in _MAY_BE_BILLED
    if isinstance(error, exceptions.ModelConnectionError):
        return error.phase in ("pool", "connect")
    return isinstance(error, exceptions.UserError)


async def _request(
    model: Model, history: list[ModelMessage], parameters: ModelRequestParameters, seconds: float
) -> ModelResponse:
    async with asyncio.timeout(seconds):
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
        advice = "Correct that" if ":" in name else "Name it as provider:model"
        raise NotDone(f"The model {name} cannot be used. {advice}, then retry the run. {error}") from error


@cache
def _named(name: str) -> Model:
    return infer_model(name)


def _meaning_of(error: Exception, name: str) -> NotDone:
    if isinstance(error, NotDone):
        return error
    if isinstance(error, exceptions.ModelAuthenticationError):
        # Without the provider's words, which can quote the key.
        return NotDone(
            f"The provider of {name} refused the credentials. Check the worker's API key, then retry the run."
        )
    if _is_too_long(error):
        advice = "Choose a model with a longer context"
        return TooLong(f"The provider of {name} refused the request. {advice}, then retry the run. {error}")
    kind: type[Exception]
    for kind, advice in _ADVICE.items():
        if isinstance(error, kind):
            return NotDone(f"The provider of {name} refused the request. {advice}, then retry the run. {error}")
    for kind, meaning in _LASTING.items():
        if isinstance(error, kind):
            return meaning(
                f"{name} cannot serve this agent. Change the agent or its model, then retry the run. {error}"
            )
    wait = error.retry_after if isinstance(error, exceptions.ModelAPIError) else None
    after = timedelta(seconds=min(wait, 86_400)) if wait else None
    said = "It took too long." if isinstance(error, TimeoutError) else str(error)
    if not isinstance(error, exceptions.AgentRunError | TimeoutError):
        said = f"{type(error).__name__}: {error}"  # The clients raise what they like at an answer of the wrong shape.
    return TryAgain(f"{name} did not answer. {said}", after=after)


def _without_keys(failure: NotDone, model: Model) -> NotDone:
    """A gateway can quote the key in any error, and the message goes into the run's history."""
    keys = [getattr(getattr(model, "client", None), name, None) for name in ("api_key", "auth_token")]
    keys += [value for name, value in os.environ.items() if _KEY_VARIABLE.search(name)]
    failure.args = (redacting.without((key.strip() for key in keys if isinstance(key, str)), str(failure)),)
    return failure


def _is_too_long(error: Exception) -> bool:
    """pydantic-ai knows neither a body over the provider's size, nor llama.cpp's word for it."""
    return isinstance(error, exceptions.ModelContextWindowExceededError) or (
        isinstance(error, exceptions.ModelHTTPError)
        and (
            error.status_code == HTTPStatus.REQUEST_ENTITY_TOO_LARGE
            or error.provider_error_type == "exceed_context_size_error"
        )
    )
