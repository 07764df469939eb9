"""Reading requests and writing answers, through the one codec, so that values cross exactly."""

import json
from typing import Annotated, Any

from django.http import HttpRequest, HttpResponse
from ninja.parser import Parser
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from agentflow.interfaces.bodies import read_json
from agentflow.interfaces.problems import Problem
from agentflow.live.holding import MAX_HOLD_SECONDS
from audit import codec
from audit.text import fits_column


class ExactParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        media_type = request.content_type or "application/json"
        if media_type != "application/json" and not media_type.endswith("+json"):
            raise Problem(415, f"Send the body as `Content-Type: application/json`, not as {media_type}.")
        return read_json(request.body)


class Fields(BaseModel):
    """A JSON object. An unknown field is refused, so that a misspelt one cannot vanish."""

    model_config = ConfigDict(extra="forbid")


def _searchable(text: str) -> str:
    if not fits_column(text):
        raise ValueError("Must not hold a NUL")
    return text


# An empty filter is refused: a script's unset variable must not select everything.
Filter = Annotated[str, Field(min_length=1), AfterValidator(_searchable)]


class Waiting(BaseModel):
    wait: float = Field(
        0, ge=0, allow_inf_nan=False, description=f"Seconds to hold the request. More counts as {MAX_HOLD_SECONDS}."
    )


def answer(value: object, status: int = 200) -> HttpResponse:
    """Not through ninja's response models: pydantic's JSON cannot carry every text that a state can."""
    return HttpResponse(json.dumps(codec.plain(value), allow_nan=False), status=status, content_type="application/json")
