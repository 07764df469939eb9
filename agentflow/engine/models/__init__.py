"""The engine's tables."""

from agentflow.engine.models.costs import BudgetRequest, Cost, CostOutcome, Tally
from agentflow.engine.models.credentials import Credential
from agentflow.engine.models.effects import Effect, OnceKey
from agentflow.engine.models.operating import ForgottenCall, Passage, Process, Stop, StoredLimit
from agentflow.engine.models.runs import NEEDS_WORKER, Interrupt, Message, PlannedChild, Run, Signal, Stand

__all__ = [
    "NEEDS_WORKER",
    "BudgetRequest",
    "Cost",
    "CostOutcome",
    "Credential",
    "Effect",
    "ForgottenCall",
    "Interrupt",
    "Message",
    "OnceKey",
    "Passage",
    "PlannedChild",
    "Process",
    "Run",
    "Signal",
    "Stand",
    "Stop",
    "StoredLimit",
    "Tally",
]
