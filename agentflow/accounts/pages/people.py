"""The admin's pages of people and agents."""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count, Exists, OuterRef, Q
from django.db.models.functions import Lower
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from agentflow.accounts import first_steps, links, people, tokens
from agentflow.accounts.addresses import is_loopback
from agentflow.accounts.models import Account
from agentflow.accounts.pages.acting import MANAGE, changing, form_page, report, signed_in
from agentflow.accounts.pages.forms import AgentForm, InvitationForm, PeopleFilters, RightsForm
from agentflow.accounts.people import AccountError
from agentflow.accounts.roles import roles_of
from approvals.access import groups_of
from approvals.notifications import letters
from approvals.rules import changes as proposals
from audit import clock, journals
from audit.access import ROLE_PREFIX
from audit.models import Event
from audit.pages import paging

_RECENT_EVENTS = 10


@require_safe
def everyone(request: HttpRequest) -> HttpResponse:
    signed_in(request, MANAGE)
    filters = PeopleFilters(request.GET)
    found = Account.objects.all() if filters.is_valid() else Account.objects.none()
    if typed := filters.cleaned_data.get("q"):
        found = found.filter(Q(username__icontains=typed) | Q(email__icontains=typed))
    if role := filters.cleaned_data.get("role"):
        found = found.filter(groups__name=ROLE_PREFIX + role)
    has_link = Exists(links.open_ones().filter(account=OuterRef("pk")))
    found = found.annotate(has_link=has_link, identities=Count("socialaccount"))
    ordered = found.prefetch_related("groups").order_by("-is_active", Lower("username"))
    page = Paginator(ordered, paging.PAGE_SIZE).get_page(request.GET.get("page"))
    done = None if request.GET else first_steps.done()
    context = {"filters": filters, "page": page, "rows": map(_row, page), "done": done}
    return render(request, "accounts/people.html", context)


def _row(person: Account) -> dict[str, Any]:
    names = sorted(group.name for group in person.groups.all())
    roles = [name.removeprefix(ROLE_PREFIX) for name in names if name.startswith(ROLE_PREFIX)]
    return {"person": person, "roles": roles, "groups": [name for name in names if not name.startswith(ROLE_PREFIX)]}


@form_page
def invite(request: HttpRequest) -> HttpResponse:
    admin = signed_in(request, MANAGE)
    form = InvitationForm(request.POST if request.method == "POST" else None, request.GET.getlist("group"))
    try:
        if form.is_valid():
            name, roles, email = (form.cleaned_data[each] for each in ("name", "roles", "email"))
            with changing(admin):
                person = people.add(name, roles, form.chosen_groups, email=email, admin=admin)
                made = links.make(person, admin.username, is_new=True)
            _mention_waiting_roles(request, person)
            for caution in people.sharing_address(person):
                messages.error(request, caution)
            return _hand_over(request, person, made)
    except AccountError as error:
        form.add_error(None, str(error))
    context = {
        "form": form,
        "has_mail": letters.can_be_sent(),
        "provider": settings.AGENTFLOW_OIDC,
        "is_local": is_loopback(settings.AGENTFLOW_URL),
    }
    return render(request, "accounts/invite.html", context, status=422 if form.errors else 200)


@form_page
def add_agent(request: HttpRequest) -> HttpResponse:
    admin = signed_in(request, MANAGE)
    form = AgentForm(request.POST if request.method == "POST" else None)
    try:
        if form.is_valid():
            behind = form.cleaned_data["person"]
            with changing(admin):
                agent = people.add(form.cleaned_data["name"], ["agent"], person=behind and behind.username, admin=admin)
            messages.success(request, f"{agent.username} is added. It needs a token to call the API.")
            _mention_waiting_roles(request, agent)
            return redirect(agent)
    except AccountError as error:
        form.add_error(None, str(error))
    return render(request, "accounts/add_agent.html", {"form": form}, status=422 if form.errors else 200)


def _mention_waiting_roles(request: HttpRequest, account: Account) -> None:
    if not roles_of(account):
        messages.success(request, "It gets its roles and groups once another admin has approved them, in their inbox.")


def _hand_over(request: HttpRequest, person: Account, made: links.Made) -> HttpResponse:
    if made.mailed_to:
        messages.success(request, f"A link is on its way to {made.mailed_to}.")
        return redirect(person)
    return render(
        request, "accounts/link.html", {"person": person, "made": made, "is_unreached": _is_unreached(person)}
    )


def _is_unreached(person: Account) -> bool:
    return person.is_active and "reviewer" in roles_of(person) and not groups_of(person)


@form_page
def person(request: HttpRequest, account_id: int) -> HttpResponse:
    admin, found = signed_in(request, MANAGE), get_object_or_404(Account, pk=account_id)
    form = RightsForm(request.POST if request.method == "POST" else None, found)
    try:
        if form.is_valid():
            with changing(admin):
                form.require_unchanged()
                waiting = people.change(found, roles=form.cleaned_data["roles"], groups=form.chosen_groups, admin=admin)
            report(request, waiting, "The roles and groups are saved.")
            return redirect(found if found != admin or "admin" in roles_of(found) else "home")
    except AccountError as error:
        form.add_error(None, str(error))
    context = {"form": form, **_about(found, admin)}
    return render(request, "accounts/person.html", context, status=422 if form.errors else 200)


def _about(person: Account, admin: Account) -> dict[str, Any]:
    journal = journals.of(person).id
    link = links.open_ones().filter(account=person).order_by("-id").first()
    return {
        "person": person,
        "roles": roles_of(person),
        "kept_by_provider": people.kept_by_provider(person),
        "waiting": proposals.waiting_for(person),
        "is_unreached": _is_unreached(person),
        "link": link,
        "letter": link and links.unsent_letter(link),
        "why_no_link": links.why_none(person),
        "why_not_shown": links.why_not_shown(person, admin.username),
        "mail_address": letters.address_of(person),
        "tokens": person.tokens.order_by("-id"),
        "may_make_token": person.is_active and tokens.offered_scopes(person, admin),
        "now": clock.now(),
        "journal": journal,
        "events": Event.objects.filter(trail=journal).defer("payload").order_by("-seq")[:_RECENT_EVENTS],
    }


@require_POST
def act(request: HttpRequest, account_id: int, action: str) -> HttpResponse:
    admin, found = signed_in(request, MANAGE), get_object_or_404(Account, pk=account_id)
    if action not in _ACTIONS:
        raise Http404
    try:
        with changing(admin):
            made = _ACTIONS[action](request, found, admin)
    except AccountError as error:
        messages.error(request, f"Nothing was changed. {error}")
        return redirect(found)
    return _hand_over(request, found, made) if made else redirect(found)


def _switch_off(request: HttpRequest, person: Account, admin: Account) -> None:
    people.change(person, is_active=False, admin=admin)
    messages.success(request, f"{person.username} is switched off. Its sessions and tokens have ended.")


def _switch_on(request: HttpRequest, person: Account, admin: Account) -> None:
    report(request, people.change(person, is_active=True, admin=admin), f"{person.username} is switched on.")


def _sign_out(request: HttpRequest, person: Account, admin: Account) -> None:
    people.end_sessions(person)
    messages.success(request, f"{person.username} is signed out everywhere.")


def _withdraw_link(request: HttpRequest, person: Account, admin: Account) -> None:
    links.withdraw(person)
    messages.success(request, "The link has stopped working.")


_ACTIONS: dict[str, Callable[[HttpRequest, Account, Account], links.Made | None]] = {
    "switch-off": _switch_off,
    "switch-on": _switch_on,
    "sign-out": _sign_out,
    "mail-link": lambda request, person, admin: links.make(person, admin.username),
    "show-link": lambda request, person, admin: links.make(person, admin.username, show=True),
    "withdraw-link": _withdraw_link,
}
