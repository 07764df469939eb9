"""Credentials as authors meet them: named on an action, granted to a workflow, and read while the action runs."""

import re
from collections.abc import Sequence

from agentflow.workflow import scope
from agentflow.workflow.errors import DefinitionError

VARIABLE_PREFIX = "AGENTFLOW_CREDENTIAL_"
NAME_RULE = "up to 60 small letters, digits and '_', beginning with a letter"
_NAME = re.compile(r"[a-z][a-z0-9_]{0,59}")


def credential(name: str) -> str:
    """The value of one of the credentials that the running action names in `credentials=`."""
    lent = scope.require("credential()").credentials
    if not isinstance(name, str) or name not in lent:
        raise DefinitionError("credential() gives only a running action those that it names in credentials=.")
    return lent[name]


def is_name(text: object) -> bool:
    return isinstance(text, str) and _NAME.fullmatch(text) is not None


def require_names(given: str | Sequence[str]) -> tuple[str, ...]:
    names = (given,) if isinstance(given, str) else tuple(given) if isinstance(given, list | tuple | set) else (None,)
    if not all(map(is_name, names)):
        # Not quoted, since the likely mistake is to give the secret itself.
        raise DefinitionError(f"credentials= takes a list of names, each of {NAME_RULE}.")
    return tuple(map(str, names))


def variable_of(name: str) -> str:
    return VARIABLE_PREFIX + name.upper()


def why_not_granted(action: str, needed: Sequence[str], workflow: str, granted: Sequence[str]) -> str | None:
    if lacking := [name for name in needed if name not in granted]:
        return f"{action} needs the credential {lacking[0]!r}, which credentials= does not grant to {workflow!r}."
    return None
