"""How a service says no: a 4xx status and a sentence."""

import json
from http import HTTPStatus
from typing import TypeVar

from pydantic import ValidationError

from .records import Record
from .service import Request

R = TypeVar("R", bound=Record)


class Refusal(Exception):
    def __init__(self, reason: str, status: HTTPStatus = HTTPStatus.UNPROCESSABLE_ENTITY) -> None:
        super().__init__(reason)
        self.status = status


def parse_or_refuse(record_type: type[R], body: bytes) -> R:
    try:
        return record_type.model_validate_json(body)
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, problem["loc"]))[:100] or "body"
        raise Refusal(f"The {field} is not valid: {problem['msg']}.") from error


def query_or_refuse(record_type: type[R], request: Request) -> R:
    return parse_or_refuse(record_type, json.dumps(request.query).encode())
