"""The agent card. Anyone may learn how to connect, and only who may start runs learns the workflows."""

import json
from typing import Any

from django.conf import settings

from agentflow.accounts.models import Account
from agentflow.accounts.scopes import Scope
from agentflow.engine import access
from agentflow.interfaces.rest import workflows
from audit import release

VERSION = "1.0"
_FOR_STRANGERS = {
    "id": "workflows",
    "name": "Workflows",
    "description": "Ask for this card with a token, or for the extended card, to see each workflow as a skill.",
    "tags": ["workflow"],
}


def for_caller(account: Account | None) -> dict[str, Any]:
    may_list = account and access.may_start(account) and account.token and account.token.allows(Scope.START_RUNS)
    address = f"{settings.AGENTFLOW_URL}{settings.AGENTFLOW_PREFIX}/a2a"
    return {
        "name": "agentflow",
        "description": "Durable workflows with human approval. Name a skill in a message's metadata, as `skill`.",
        "version": release.version(),
        "supportedInterfaces": [{"url": address, "protocolBinding": "JSONRPC", "protocolVersion": VERSION}],
        "capabilities": {"streaming": True, "pushNotifications": True, "extendedAgentCard": True},
        "securitySchemes": {"token": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}},
        "securityRequirements": [{"schemes": {"token": {}}}],
        "defaultInputModes": ["application/json", "text/plain"],
        "defaultOutputModes": ["application/json", "text/plain"],
        "skills": ([_skill(each) for each in workflows.summaries()] if may_list else []) or [_FOR_STRANGERS],
    }


def _skill(workflow: dict[str, Any]) -> dict[str, Any]:
    """A skill has no field for a schema."""
    described = f"{workflow['description']}\n\nIts input, as a data part: {json.dumps(workflow['input_schema'])}"
    return {"id": workflow["name"], "name": workflow["name"], "description": described.strip(), "tags": ["workflow"]}
