"""What only the demo has: a link that signs in, switching between sample accounts, and the way to the bank's page."""

from datetime import timedelta

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.core import signing
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import path, reverse
from django.views.decorators.http import require_GET, require_POST

from agentflow.accounts.models import Account
from agentflow.examples.sandbox import client as sandbox
from agentflow.signin import sessions
from audit.text import for_column

_SALT = "demo sign-in"
_LINK_LIFETIME = timedelta(days=1)


def sample_people() -> QuerySet[Account]:
    """Empty outside the demo, even in a home that the demo once used."""
    samples = Account.objects.filter(is_sample=True, is_active=True, person=None).order_by("id")
    return samples if settings.AGENTFLOW_DEMO else samples.none()


def is_sample(request: HttpRequest) -> bool:
    return bool(settings.AGENTFLOW_DEMO and getattr(request.user, "is_sample", False))


def sign_in_link(account: Account) -> str:
    signed = signing.TimestampSigner(salt=_SALT).sign(str(account.pk))
    return f"{settings.AGENTFLOW_URL}{reverse('demo-enter', args=[signed])}"


@login_not_required
@require_GET
def enter(request: HttpRequest, signed: str) -> HttpResponse:
    try:
        account_id = signing.TimestampSigner(salt=_SALT).unsign(signed, _LINK_LIFETIME)
    except signing.BadSignature:
        messages.error(request, "That link is incomplete or more than a day old. Sign in with a password instead.")
        return redirect("sign-in")
    sessions.begin(request, get_object_or_404(sample_people(), pk=account_id), "the demo's link", None)
    return redirect("home")


@require_POST
def switch(request: HttpRequest) -> HttpResponse:
    if not is_sample(request):
        raise Http404
    account = get_object_or_404(sample_people(), username=for_column(request.POST.get("account", "")))
    sessions.begin(request, account, "the demo's menu", None)
    return redirect("home")


@require_GET
def bank(request: HttpRequest) -> HttpResponse:
    if not is_sample(request):
        raise Http404
    return redirect(sandbox.page_url())


urlpatterns = [
    path("enter/<str:signed>", enter, name="demo-enter"),
    path("switch", switch, name="demo-switch"),
    path("bank", bank, name="demo-bank"),
]
