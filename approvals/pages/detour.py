"""The way from a decision's form to signing in again and back, on which nothing typed is lost.

Coming back decides nothing: the page shows the form as it was sent, and its button is pressed once more.
"""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect

from approvals import access, freshness
from approvals.models import Obligation
from audit import clock
from audit.access import account_of, sign_in_again, signed_in_at
from audit.encryption.cipher import Unreadable

_KEPT = "typed"
_KEPT_FOR = timedelta(hours=1)
_MOST_KEPT = 5
_NOT_TYPED = ("csrfmiddlewaretoken", "decision")


def leave(request: HttpRequest, obligation: Obligation) -> HttpResponse:
    """What was typed waits in the session under the request's own key, so that it is erased with it."""
    typed = {name: values for name, values in request.POST.lists() if name not in _NOT_TYPED}
    box = obligation.cipher.write(typed, f"typed {request.get_full_path()}")
    kept = [request.get_full_path(), str(obligation.id), (clock.now() + _KEPT_FOR).isoformat(), box.hex()]
    request.session[_KEPT] = [*_of_other_pages(request), kept][-_MOST_KEPT:]
    return redirect(sign_in_again(request.get_full_path()))


def resume(request: HttpRequest) -> QueryDict | None:
    """What was typed on this page before the detour, until the page's form is sent again."""
    kept = next((each for each in request.session.get(_KEPT, []) if each[0] == request.get_full_path()), None)
    if kept is None:
        return None
    if request.method == "POST":
        request.session[_KEPT] = _of_other_pages(request)
        return None
    _, obligation_id, until, box = kept
    obligation = access.find(account_of(request), UUID(obligation_id))
    if obligation and clock.now() < datetime.fromisoformat(until):
        with suppress(Unreadable):
            typed = QueryDict(mutable=True)
            for name, values in obligation.cipher.read(bytes.fromhex(box), f"typed {request.get_full_path()}").items():
                typed.setlist(name, values)
            return typed
    return None


def first_lacking(request: HttpRequest, obligations: list[Obligation]) -> Obligation | None:
    """One of these that this session is too old to approve."""
    demanding = [each for each in obligations if each.is_pending and freshness.demanded(each)]
    return next((each for each in demanding if freshness.is_lacking(each, signed_in_at(request), clock.now())), None)


def for_page(request: HttpRequest, obligations: list[Obligation], typed: QueryDict | None) -> dict[str, Any]:
    """What `approvals/fresh_sign_in.html` needs."""
    lacking = first_lacking(request, obligations)
    return {"sign_in_within": lacking and freshness.demanded(lacking), "is_resumed": typed is not None}


def _of_other_pages(request: HttpRequest) -> list[list[str]]:
    return [each for each in request.session.get(_KEPT, []) if each[0] != request.get_full_path()]
