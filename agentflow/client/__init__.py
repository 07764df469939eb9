"""For programs outside agentflow: start runs, and put your own calls behind its approvals. It needs no Django."""

from agentflow.client.asynchronous import AsyncClient
from agentflow.client.blocking import Client
from agentflow.client.errors import (
    CallFailed,
    ClientError,
    Expired,
    InDoubt,
    NotApproved,
    Refused,
    Rejected,
    Unreachable,
)
from agentflow.client.records import Approval, Obligation, Run

__all__ = [
    "Approval",
    "AsyncClient",
    "CallFailed",
    "Client",
    "ClientError",
    "Expired",
    "InDoubt",
    "NotApproved",
    "Obligation",
    "Refused",
    "Rejected",
    "Run",
    "Unreachable",
]
