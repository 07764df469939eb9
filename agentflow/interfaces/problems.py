"""The one form in which a program is refused: an RFC 9457 problem."""

import json
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from django.http import HttpResponse

MEDIA_TYPE = "application/problem+json"
_MOST_ERRORS = 100
_LONGEST_TEXT = 2000


class Problem(Exception):
    def __init__(
        self,
        status: int,
        detail: str,
        errors: Mapping[str, str] | None = None,
        *,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(detail)
        self.status, self.detail, self.errors = status, detail, errors or {}
        self.headers = {**({"Retry-After": "1"} if status == 503 else {}), **(headers or {})}

    def response(self) -> HttpResponse:
        # Texts are cut, since they can quote whatever the caller sent.
        body: dict[str, Any] = {
            "type": "about:blank",
            "title": HTTPStatus(self.status).phrase,
            "status": self.status,
            "detail": self.detail[:_LONGEST_TEXT],
        }
        if self.errors:
            body["errors"] = [
                {"field": field[:_LONGEST_TEXT], "message": message[:_LONGEST_TEXT]}
                for field, message in list(self.errors.items())[:_MOST_ERRORS]
            ]
        return HttpResponse(json.dumps(body), status=self.status, content_type=MEDIA_TYPE, headers=self.headers)


def invalid(errors: Mapping[str, str]) -> Problem:
    named = {field or "body": message for field, message in errors.items()}
    return Problem(422, "; ".join(f"{field}: {message}" for field, message in named.items()), named)
