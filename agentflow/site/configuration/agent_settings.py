"""Checking the variables that agents and examples read only when they need them, so that no run is first to tell."""

import json
from contextlib import suppress
from pathlib import Path

from agentflow.site.configuration import variables
from agentflow.site.errors import SetupError

_PRICES = 'AGENTFLOW_PRICES must be JSON such as {"my-model": {"input": "0.50", "output": "1.50"}}.'


def check_model(*, in_depth: bool) -> None:
    written = variables.read("AGENTFLOW_MODEL")
    if written in ("", "test"):
        return
    provider, _, model = written.partition(":")
    if not (provider and model):
        raise SetupError(f"AGENTFLOW_MODEL must be provider:model, such as openai:gpt-5, not {written!r}.")
    if in_depth:
        from pydantic_ai.providers import infer_provider_class

        try:
            # A worker that runs no agent needs no provider's package.
            with suppress(ImportError):
                infer_provider_class(provider)
        except ValueError:
            raise SetupError(f"AGENTFLOW_MODEL names {provider!r}, which is no provider of Pydantic AI's.") from None


def check_prices(*, in_depth: bool) -> None:
    if not (written := variables.read("AGENTFLOW_PRICES")):
        return
    try:
        prices = json.loads(written)
    except (ValueError, RecursionError):
        raise SetupError(_PRICES) from None
    if not (isinstance(prices, dict) and all(isinstance(each, dict) for each in prices.values())):
        raise SetupError(_PRICES)
    if in_depth:
        from pydantic import ValidationError

        from agentflow.agents.pricing import Price

        for model, price in prices.items():
            try:
                Price.model_validate(price)
            except ValidationError as error:
                [first, *_] = error.errors()
                raise SetupError(f"{_PRICES} For {model!r}, {first['loc'][0]}: {first['msg']}.") from None


def check_embedding_folder() -> None:
    written = variables.read("AGENTFLOW_EMBEDDING_DIR")
    with suppress(OSError, RuntimeError):
        if not written or Path(written).expanduser().is_dir():
            return
    raise SetupError(f"AGENTFLOW_EMBEDDING_DIR must be a folder that exists, not {written!r}.")


def check_sandbox() -> None:
    if (url := variables.read("AGENTFLOW_SANDBOX_URL")) and not url.startswith("http://"):
        raise SetupError(f"AGENTFLOW_SANDBOX_URL must look like http://127.0.0.1:8001, not {url!r}.")
    if (written := variables.read("AGENTFLOW_SANDBOX_IDEMPOTENCY")).lower() not in ("", "on", "off"):
        raise SetupError(f"AGENTFLOW_SANDBOX_IDEMPOTENCY must be on or off, not {written!r}.")
