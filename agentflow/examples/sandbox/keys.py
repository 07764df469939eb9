"""Narrower keys than the sandbox's own. Each opens only the routes that begin so."""

import hmac

SCOPES = {
    "sandbox_code": "GET /code/",
    "sandbox_deployments": "GET /deployments",
    "sandbox_rollback": "POST /rollbacks",
}


def narrowed(key: str, purpose: str) -> str:
    return hmac.new(key.encode(), purpose.encode(), "sha256").hexdigest()


def as_credentials(key: str) -> dict[str, str]:
    """The variables by which a worker has them."""
    return {f"AGENTFLOW_CREDENTIAL_{scope.upper()}": narrowed(key, scope) for scope in SCOPES}
