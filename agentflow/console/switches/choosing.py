"""Choosing one workflow or one action in a form."""

from typing import Any

from agentflow.engine.obstacles import stops


def workflows_and_actions() -> list[Any]:
    """Each value is the kind, a colon and the name."""
    groups = [
        (f"{kind.capitalize()}s", [(f"{kind}:{name}", f"The {kind} {name}") for name in names])
        for kind, names in stops.known_names().items()
    ]
    return [group for group in groups if group[1]]
