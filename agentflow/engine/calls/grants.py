"""Which credentials there are, who is granted each, and where its value comes from. Never a value."""

import os
from dataclasses import dataclass

from agentflow.engine.models import Credential
from agentflow.workflow.credentials import variable_of
from agentflow.workflow.definition import workflows


@dataclass(frozen=True)
class Listed:
    name: str
    granted_to: list[str]
    stored: Credential | None
    is_in_environment: bool
    """Of this process. A worker's may differ."""


def listed() -> list[Listed]:
    stored = {each.name: each for each in Credential.objects.exclude(value_box=None).defer("value_box")}
    grants = {(name, each.name) for each in workflows.entries.values() for name in each.credentials}
    return [
        Listed(
            name,
            sorted(workflow for granted, workflow in grants if granted == name),
            stored.get(name),
            bool(os.environ.get(variable_of(name), "").strip()),
        )
        for name in sorted({*stored, *(name for name, _ in grants)})
    ]
