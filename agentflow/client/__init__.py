"""For programs outside agentflow: start runs, and put your own calls behind its approvals. It needs no Django."""

from agentflow.client.asynchronous import AsyncClient
from agentflow.client.blocking import Client
from agentflow.client.errors import (
    ApiError,
    CallFailed,
    ClientError,
    Expired,
    InDoubt,
    NotApproved,
    Rejected,
    Unreachable,
)
from agentflow.client.records import Approval, Call, Decision, Obligation, Run, RunError

__all__ = [
    "ApiError",
    "Approval",
    "AsyncClient",
    "Call",
    "CallFailed",
    "Client",
    "ClientError",
    "Decision",
    "Expired",
    "InDoubt",
    "NotApproved",
    "Obligation",
    "Rejected",
    "Run",
    "RunError",
    "Unreachable",
]
