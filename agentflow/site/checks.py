"""What `agentflow check --deploy` adds to Django's checks, in terms of the variables that an owner can set."""

from typing import Any

from django.conf import settings
from django.core import checks


@checks.register(checks.Tags.security, deploy=True)
def deployment(**options: Any) -> list[checks.CheckMessage]:
    found: list[checks.CheckMessage] = []
    if not settings.SESSION_COOKIE_SECURE:
        found.append(
            checks.Warning(
                f"AGENTFLOW_URL is {settings.AGENTFLOW_URL}, so cookies are not secure and there is no HSTS.",
                hint="To serve other machines, put a TLS proxy in front, and set AGENTFLOW_URL to its https address.",
                id="agentflow.W001",
            )
        )
    elif not settings.AGENTFLOW_TRUSTED_PROXIES:
        found.append(
            checks.Warning(
                "No proxy is trusted, so everyone has its address, and one stranger can keep all from signing in.",
                hint="Set AGENTFLOW_TRUSTED_PROXIES to the address of the TLS proxy, such as localhost.",
                id="agentflow.W003",
            )
        )
    if settings.AGENTFLOW_DEMO:
        message = "This is the demo, in which a sample account can become any other without a password."
        found.append(checks.Warning(message, hint="Run `agentflow up` instead.", id="agentflow.W002"))
    return found
