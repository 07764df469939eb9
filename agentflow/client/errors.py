"""Why a client could not do what it was asked. Each message is fit to show a person, or a model."""

from typing import Any

from agentflow.client.records import Obligation


class ClientError(Exception):
    """The base of them all."""


class Unreachable(ClientError):
    """agentflow did not answer for as long as the client's `patience`."""


class ApiError(ClientError):
    """The API answered with an error, such as for a wrong token. A reviewer's no is `Rejected`."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status

    def __reduce__(self) -> tuple[Any, ...]:
        # Task queues and process pools pickle what is raised, and would rebuild it from the message alone.
        return type(self), (self.status, str(self))


class Ending(ClientError):
    """How a request came to end without its call being made now. A model can be told of it."""

    def __init__(self, obligation: Obligation | None, why: str) -> None:
        super().__init__(why)
        self.obligation = obligation
        """None if a rule refused a call that would have needed no approval."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.obligation, str(self))


class NotApproved(Ending):
    """The call was not made."""


class Rejected(NotApproved):
    """By a person or a rule, or sent back."""


class Expired(NotApproved):
    """Nobody decided in time."""


class InDoubt(Ending):
    """An earlier try took the approval, and nobody knows yet what came of it. The call was not made again."""


class CallFailed(Ending):
    """An earlier try took the approval, and failed. The call was not made again."""


def of(obligation: Obligation) -> ClientError:
    """For a request whose approval cannot be redeemed."""
    action, call = obligation.action, obligation.call
    if obligation.status in ("rejected", "returned"):
        last, did = obligation.decisions[-1], "rejected it" if obligation.status == "rejected" else "sent it back"
        return Rejected(obligation, f"{action} did not run: {last.actor} {did}. {last.comment}".strip())
    if obligation.status == "expired":
        return Expired(obligation, f"{action} did not run: nobody decided in time.")
    if obligation.status != "approved" or call is None:
        return NotApproved(obligation, f"{action} did not run: the request is {obligation.status}.")
    if call.status in ("started", "in_doubt"):
        why = f"{action} was started earlier and may have happened, so it was not run again. Do not repeat it."
        return InDoubt(obligation, f"{why} See {obligation.url}")
    if call.status == "failed":
        return CallFailed(obligation, f"{action} failed earlier, and was not run again. {call.message or ''}".strip())
    return NotApproved(obligation, f"{action} did not run. {call.message or 'Its approval cannot be used.'}")
