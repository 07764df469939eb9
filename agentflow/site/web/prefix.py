"""Serving under a path, such as /agentflow. It is part of every route, whether or not the proxy takes it off."""

from django.conf import settings


def added(path: str) -> str:
    prefix = settings.AGENTFLOW_PREFIX
    return path if f"{path}/".startswith(f"{prefix}/") else f"{prefix}{path}"


def removed(path: str) -> str:
    return added(path).removeprefix(settings.AGENTFLOW_PREFIX)


def is_for_programs(path: str) -> bool:
    """Whether an error there is answered as a problem, rather than as a page."""
    return removed(path).startswith(("/api/", "/webhooks/"))
