"""Durable workflows for AI agents, with human approval and an audit trail. Importing this needs no Django."""

import importlib
from typing import TYPE_CHECKING

__all__ = [
    "Action",
    "Agent",
    "AgentState",
    "AgentStep",
    "Alert",
    "Budget",
    "Call",
    "Check",
    "Context",
    "Decision",
    "DefinitionError",
    "Diff",
    "Evidence",
    "Facts",
    "Failure",
    "File",
    "Image",
    "InvalidInput",
    "Limit",
    "Link",
    "Markdown",
    "McpServer",
    "Memory",
    "Move",
    "Namespace",
    "NotDone",
    "People",
    "Reasoning",
    "Retry",
    "RolledBack",
    "Rows",
    "Sensitive",
    "Stage",
    "Started",
    "Table",
    "ToRun",
    "Tool",
    "TryAgain",
    "Undo",
    "Webhook",
    "Wording",
    "Workflow",
    "WorkingDays",
    "action",
    "ask",
    "credential",
    "done",
    "fail",
    "gated",
    "goto",
    "perform",
    "question",
    "read_rows",
    "release",
    "report_cost",
    "roll_back",
    "sleep",
    "spawn",
    "spent",
    "ungated",
    "wait_for",
    "write_rows",
]

if TYPE_CHECKING:
    from agentflow.agents.agent import Agent
    from agentflow.agents.mcp_servers import McpServer
    from agentflow.agents.memory import Memory
    from agentflow.agents.namespaces import Namespace
    from agentflow.agents.people import People
    from agentflow.agents.state import AgentState
    from agentflow.agents.steps import AgentStep
    from agentflow.agents.tools import Tool, gated, ungated
    from agentflow.workflow.actions import Action, Call, action
    from agentflow.workflow.context import Context, Decision, Failure
    from agentflow.workflow.costs import Budget, report_cost, spent
    from agentflow.workflow.credentials import credential
    from agentflow.workflow.definition import Started, Workflow
    from agentflow.workflow.errors import DefinitionError, InvalidInput, NotDone, TryAgain
    from agentflow.workflow.evidence import (
        Alert,
        Check,
        Diff,
        Evidence,
        Facts,
        Image,
        Link,
        Markdown,
        Reasoning,
        Table,
        Wording,
    )
    from agentflow.workflow.files import File
    from agentflow.workflow.moves import Move, done, fail, goto, perform, roll_back, sleep, spawn, wait_for
    from agentflow.workflow.pacing import Limit
    from agentflow.workflow.requests import Stage, WorkingDays, ask, question, release
    from agentflow.workflow.retry import Retry
    from agentflow.workflow.rows import Rows, read_rows, write_rows
    from agentflow.workflow.sensitive import Sensitive
    from agentflow.workflow.undoing import RolledBack, Undo
    from agentflow.workflow.webhooks import ToRun, Webhook
else:
    # On first use, because every command imports this package and few of them need pydantic.
    _MODULES = [
        ".workflow.actions",
        ".workflow.context",
        ".workflow.costs",
        ".workflow.credentials",
        ".workflow.definition",
        ".workflow.errors",
        ".workflow.evidence",
        ".workflow.files",
        ".workflow.moves",
        ".workflow.pacing",
        ".workflow.requests",
        ".workflow.retry",
        ".workflow.rows",
        ".workflow.sensitive",
        ".workflow.undoing",
        ".workflow.webhooks",
        ".agents.namespaces",
        ".agents.memory",
        ".agents.agent",
        ".agents.people",
        ".agents.state",
        ".agents.steps",
        ".agents.tools",
        ".agents.mcp_servers",
    ]

    def __getattr__(name):
        if name in __all__:
            for module in _MODULES:
                if value := getattr(importlib.import_module(module, __name__), name, None):
                    globals()[name] = value
                    return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__
