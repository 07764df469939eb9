"""The variables that agentflow reads, and what people type around and instead of them. It stays light."""

import os

from agentflow.site.errors import SetupError

SUPERVISED = "AGENTFLOW_SUPERVISED"
"""Set by `up` for its children, so that they do not repeat what it has said."""

_PREFIX = "AGENTFLOW_"
_OURS = """
    CACHE CONDA_CHANNEL DEMO EMBEDDING_DIR HOLIDAYS HOME LEASE_SECONDS LOG_FORMAT LOG_LEVEL MASTER_KEY MODEL PRICES
    QUEUES RELEASE REQUESTS_PER_MINUTE REQUIRE_TWO_STEP SANDBOX_IDEMPOTENCY SANDBOX_KEY SANDBOX_URL SUPERVISED
    TOKEN TRUSTED_PROXIES URL WITNESS WITNESS_URL WORKER_THREADS WORKFLOWS WORKFLOWS_DIR WORKING_WEEK WORKING_ZONE
    EFFECT_KEY UPSTREAM_TOKEN
    OIDC_CLIENT_ID OIDC_CLIENT_SECRET OIDC_GROUPS OIDC_GROUPS_CLAIM OIDC_ISSUER OIDC_LABEL OIDC_NAME_CLAIM OIDC_ROLES
    OIDC_ROLES_CLAIM OIDC_SCOPES
"""
NAMES = ("DATABASE_URL", "REDIS_URL", *(_PREFIX + name for name in _OURS.split()))
_CREDENTIAL = "CREDENTIAL"
_LIKENESS = 0.8
_YES, _NO = ("1", "true", "yes", "on"), ("", "0", "false", "no", "off")


def read(name: str) -> str:
    """Without the spaces and quotes around it, which `docker run --env-file` passes on as they were typed."""
    written = os.environ.get(name, "").strip()
    if len(written) > 1 and written[0] == written[-1] and written[0] in "'\"":
        return written[1:-1].strip()
    return written


def tidy() -> None:
    """Have every reader of the environment, and every child, find what `read` gives."""
    os.environ.update({name: read(name) for name in NAMES if name in os.environ})


def flag(name: str) -> bool:
    written = read(name)
    if written.lower() not in _YES + _NO:
        raise SetupError(f"{name} must be 1 or 0, not {written!r}.")
    return written.lower() in _YES


def misspellings() -> list[str]:
    """A sentence for each variable that looks meant for agentflow. It may be the author's own, so none is an error."""
    found = ((name, _meant_by(name)) for name in sorted(os.environ) if name not in NAMES)
    return [f"{name} is not a setting, and is ignored. Did you mean {meant}?" for name, meant in found if meant]


def _meant_by(name: str) -> str | None:
    if not name.upper().startswith("AG") or name.startswith((f"{_PREFIX}{_CREDENTIAL}_", f"{_PREFIX}TEST_")):
        return None
    from difflib import get_close_matches

    family, _, rest = name.upper().replace("AGENT_FLOW", "AGENTFLOW").partition("_")
    if not get_close_matches(family, [_PREFIX[:-1]], cutoff=_LIKENESS):
        return None
    kind, _, credential = rest.partition("_")
    if credential and get_close_matches(kind, [_CREDENTIAL], cutoff=_LIKENESS):
        return f"{_PREFIX}{_CREDENTIAL}_{credential}"
    known = {each.removeprefix(_PREFIX): each for each in NAMES}
    # Such as LEASE and THREADS. One that only adds words, as Kubernetes's AGENTFLOW_WORKER_PORT does, is not ours.
    shortened = [each for each in known if f"_{rest}_" in f"_{each}_"]
    alike = shortened if len(shortened) == 1 else get_close_matches(rest, known, n=1, cutoff=_LIKENESS)
    return known[alike[0]] if alike else None
