"""What a model's reply cost, at the price of its day. `AGENTFLOW_PRICES` goes before the list of genai-prices."""

import os
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic_ai.messages import ModelResponse
from pydantic_ai.usage import RequestUsage

from agentflow.workflow.costs import MOST_TOKENS, Charge, dollars
from agentflow.workflow.errors import DefinitionError, InvalidInput, NotDone

_PerMillion = Annotated[Decimal, Field(ge=0, le=1_000_000)]


class Price(BaseModel):
    """In US dollars for a million tokens. Without a price of their own, cached tokens cost as much as other input."""

    model_config = ConfigDict(extra="forbid")

    input: _PerMillion
    output: _PerMillion
    cache_read: _PerMillion | None = None
    cache_write: _PerMillion | None = None

    def of(self, usage: RequestUsage) -> Decimal:
        parts = [
            (max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0), self.input),
            (usage.cache_read_tokens, self.cache_read),
            (usage.cache_write_tokens, self.cache_write),
            (usage.output_tokens, self.output),
        ]
        return sum((count * (self.input if rate is None else rate) for count, rate in parts), Decimal(0)) / 1_000_000


def own_prices() -> Mapping[str, Price]:
    """Read before a request, so that a mistake in them costs nothing."""
    return _parse(os.environ.get("AGENTFLOW_PRICES", "").strip() or "{}")


def charge_for(response: ModelResponse, asked_for: str, prices: Mapping[str, Price]) -> Charge:
    """The reply has been paid for, so nothing that a provider says of it may raise."""
    usage, name = response.usage, response.model_name or asked_for
    counts = [usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens]
    # No request is of no tokens: some servers send zeros for what they do not count.
    if usage.unmeasured_requests or not all(type(n) is int and 0 <= n <= MOST_TOKENS for n in counts) or not counts[0]:
        return Charge(model=name)
    usd = None
    with suppress(LookupError, ValueError, DefinitionError):
        if own := prices.get(name) or prices.get(asked_for):
            usd = dollars(own.of(usage), "A cost")
        else:
            usd = dollars(response.cost().total_price if usage.cost is None else usage.cost, "A cost")
    return Charge(
        usd=usd,
        model=name,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )


@lru_cache(maxsize=1)
def _parse(written: str) -> Mapping[str, Price]:
    try:
        return TypeAdapter(dict[str, Price]).validate_json(written)
    except ValidationError as error:
        raise NotDone(
            'AGENTFLOW_PRICES must be JSON such as {"my-model": {"input": "0.50", "output": "1.50"}}. '
            f"Correct that, then retry the run. {InvalidInput.from_pydantic(error)}"
        ) from None
