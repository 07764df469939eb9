"""A person's choices, the admin's channels and addresses, the operator's failures, and the demo's mail."""

from uuid import UUID

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import get_user_model
from django.core.exceptions import PermissionDenied
from django.db.models import Count, Max, Min, Q
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from approvals.models import Obligation
from approvals.notifications import changes, channels, contacts, deliveries, recipients, wording
from approvals.notifications.forms import CHANNEL_FORMS, AddressesForm, ButtonsForm, ChoicesForm
from approvals.notifications.models import Channel, Contact, Delivery, Medium, State
from audit.access import ROLE_PREFIX, Account, account_of
from audit.wire import Undelivered

_SHOWN = 50
_WAITS = "Nothing has changed yet: a second admin must agree."
_with_form = require_http_methods(["GET", "HEAD", "POST"])


@_with_form
def choices(request: HttpRequest) -> HttpResponse:
    account = account_of(request)
    contact = contacts.of(account)
    initial = {name: getattr(contact, name) for name in ChoicesForm.base_fields}
    if contact.zone == "UTC" and not contacts.has_chosen(contact):
        initial["zone"] = timezone.get_current_timezone_name()
    slack = channels.switched_on().filter(medium=Medium.SLACK).first() if contact.slack_id else None
    turning = request.POST.get("buttons") if slack else None
    buttons = ButtonsForm(request.POST if turning == "on" else None, contact)
    if slack and (turning == "off" or buttons.is_valid()):
        contacts.allow_buttons(account, slack, "" if turning == "off" else contact.slack_id)
        messages.success(request, f"Deciding in Slack is {turning}.")
        return redirect("notifications")
    form = ChoicesForm(None if "buttons" in request.POST else _posted(request), initial=initial)
    if form.is_valid():
        contacts.choose(account, **form.cleaned_data)
        messages.success(request, "Your choices are saved.")
        return redirect("notifications")
    media = set(channels.switched_on().values_list("medium", flat=True))
    for name, medium in (("by_mail", Medium.MAIL), ("by_slack", Medium.SLACK)):
        to = contact.address_on(medium)
        where = f"To {to}." if medium == Medium.MAIL else "As a direct message."
        where = where if to else "No admin has set your address yet."
        form.fields[name].help_text = where if medium in media else "No admin has set this up yet."
    if Medium.DEMO in media and Medium.MAIL not in media:
        form.fields["by_mail"].help_text = "The demo shows its mail on a page, and sends none."
    has_buttons = slack and contacts.has_buttons(contact, slack)
    return _page(request, "choices", form=form, buttons=slack and buttons, has_buttons=has_buttons)


@require_safe
def channel_list(request: HttpRequest) -> HttpResponse:
    _admin(request)
    listed = list(Channel.objects.exclude(medium=Medium.DEMO).order_by("medium", "title"))
    known = {each.account_id: each for each in Contact.objects.all()}
    people = get_user_model().objects.filter(is_active=True).exclude(groups__name=ROLE_PREFIX + "agent")
    return _page(
        request,
        "channels",
        channels=listed,
        to_add=[each for each in CHANNEL_FORMS if each == Medium.WEBHOOK or all(c.medium != each for c in listed)],
        people=[(person, known.get(person.pk)) for person in people.order_by("username")],
    )


@_with_form
def channel(request: HttpRequest, channel_id: UUID | None = None, medium: str = "") -> HttpResponse:
    admin = _admin(request)
    if channel_id:
        found = _channel(channel_id)
    elif medium not in CHANNEL_FORMS:
        raise Http404
    else:
        found = Channel.objects.exclude(medium=Medium.WEBHOOK).filter(medium=medium).first() or Channel(medium=medium)
    form = CHANNEL_FORMS[found.medium](_posted(request), found)
    if form.is_valid():
        is_on = form.cleaned_data.pop("is_on")
        outcome = changes.set_channel(found, form.cleaned_data, admin, is_on=is_on)
        messages.success(request, _WAITS if isinstance(outcome, Obligation) else "The channel is saved.")
        return redirect(outcome)
    return _page(request, "channel", form=form, channel=found, clicks=wording.link_to(reverse("slack-click")))


@require_POST
def test_channel(request: HttpRequest, channel_id: UUID) -> HttpResponse:
    from approvals.notifications import sending

    admin, found = _admin(request), _channel(channel_id)
    try:
        sending.try_out(found, admin)
    except sending.NoAddress as failure:
        messages.error(request, f"The test was not sent. {failure}")
        return redirect("contact", admin.pk)
    except Undelivered as failure:
        messages.error(request, f"The test was not sent. {failure}")
    else:
        messages.success(request, "The server accepted the test.")
    return redirect(found)


@_with_form
def contact(request: HttpRequest, account_id: int) -> HttpResponse:
    admin, person = _admin(request), get_object_or_404(get_user_model(), pk=account_id)
    form = AddressesForm(_posted(request), contacts.of(person))
    if form.is_valid():
        if waiting := changes.set_addresses(person, admin, **form.cleaned_data):
            messages.success(request, _WAITS)
            return redirect(waiting)
        messages.success(request, f"The addresses of {person.username} are saved.")
        return redirect("channels")
    return _page(request, "contact", form=form, person=person)


@_with_form
def failures(request: HttpRequest) -> HttpResponse:
    account = account_of(request)
    if not (recipients.is_operator(account) or recipients.is_admin(account)):
        raise PermissionDenied
    if request.method == "POST":
        is_dismissal = "dismiss" in request.POST
        act, fate = (deliveries.dismiss, "not be sent") if is_dismissal else (deliveries.retry, "be tried again now")
        chosen = [each for each in channels.switched_on() if str(each.id) == request.POST.get("channel")]
        count = sum(act(each.id, account.username) for each in chosen)
        messages.success(request, f"{count} message{'' if count == 1 else 's'} will {fate}.")
        return redirect("failed-messages")
    causes = deliveries.in_trouble().values("channel", "channel__title", "error", "account__username")
    rows = causes.annotate(
        count=Count("id"),
        given_up=Count("id", filter=Q(state=State.FAILED)),
        latest=Max("created_at"),
        next=Min("due_at", filter=Q(state=State.PENDING)),
    )
    return _page(request, "failures", rows=rows.order_by("channel__title", "channel", "-latest")[: 4 * _SHOWN])


@require_safe
def demo_mail(request: HttpRequest) -> HttpResponse:
    if not settings.AGENTFLOW_DEMO:
        raise Http404
    # Whoever has one sample account can switch to all of them, and to no other.
    is_sample = getattr(request.user, "is_sample", False)
    whose = Q(account__is_sample=True) if is_sample else Q(account_id=request.user.pk)
    sent = Delivery.objects.filter(whose, channel__medium=Medium.DEMO, state=State.SENT).order_by("-created_at")
    return _page(
        request, "demo_mail", is_sample=is_sample, mails=sent.select_related("account", "channel__keyring")[:_SHOWN]
    )


def _admin(request: HttpRequest) -> Account:
    if not recipients.is_admin(account := account_of(request)):
        raise PermissionDenied
    return account


def _channel(channel_id: UUID) -> Channel:
    return get_object_or_404(Channel.objects.exclude(medium=Medium.DEMO), id=channel_id)


def _posted(request: HttpRequest) -> QueryDict | None:
    return request.POST if request.method == "POST" else None


def _page(request: HttpRequest, name: str, **context: object) -> HttpResponse:
    return render(request, f"notifications/{name}.html", context, status=422 if request.method == "POST" else 200)
