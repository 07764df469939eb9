"""The run that a page is about, if the reader may see it."""

from uuid import UUID

from django.core.exceptions import PermissionDenied
from django.http import Http404

from agentflow.engine import access
from agentflow.engine.models import Run
from audit.access import Account


def find_run(account: Account, run_id: UUID, to: str | None = None) -> Run:
    found = access.find(account, run_id)
    if found is None:
        raise Http404
    if to is not None and not access.may(account, to, found):
        raise PermissionDenied
    if to is not None:
        found.require_unerased()
    return found
