"""The way to the identity provider, and the way back."""

import logging
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_GET, require_POST

from agentflow.accounts.models import Account
from agentflow.signin import identities, oidc, onward, sessions, throttle
from agentflow.signin.configuration import Provider
from agentflow.signin.identities import NotAdmitted
from audit.access import sign_in_again

logger = logging.getLogger(__name__)

_WAY = "single sign-on"
# The provider is asked only at a sign-in, so this is how long what it takes away can linger.
_SESSION = timedelta(hours=12)


@login_not_required
@require_POST
def depart(request: HttpRequest) -> HttpResponse:
    provider, then = _provider(), onward.destination(request)
    renewing = request.user.pk if "again" in request.POST else None
    try:
        address = oidc.depart(request, provider, then, renewing)
    except NotAdmitted as refusal:
        return _refused(request, refusal, then, is_renewal=renewing is not None)
    if not request.user.is_authenticated:
        sessions.keep_briefly(request)
    # Not a redirect: browsers hold those after a form to `form-action`, and a provider may pass on to any host.
    response = render(request, "signin/leaving.html", {"address": address, "provider": provider})
    response["Refresh"] = f"0; url={address}"
    return response


@login_not_required
@require_GET
def come_back(request: HttpRequest) -> HttpResponse:
    provider = _provider()
    if (errand := oidc.errand_of(request, provider)) is None:
        lapsed = NotAdmitted("That sign-in took too long, was used already, or began in another browser or address.")
        return _refused(request, lapsed, reverse("home"), is_renewal=False)
    try:
        answer = oidc.answer_to(request, provider, errand)
        if errand.renewing is None:
            sessions.begin(request, identities.admit(provider, answer.claims), _WAY, answer.proved_at)
        else:
            _renew(request, provider, errand, answer)
    except NotAdmitted as refusal:
        # A stranger can fail here at will, and must not be able to fill the history.
        with suppress(throttle.Throttled):
            throttle.take([throttle.on_address(request)])
            tried = refusal.account or Account.objects.filter(pk=errand.renewing or 0).first()
            sessions.note_failure(request, tried, str(refusal))
        return _refused(request, refusal, errand.then, is_renewal=errand.renewing is not None)
    request.session.set_expiry(min(_SESSION, timedelta(seconds=settings.SESSION_COOKIE_AGE)))
    return HttpResponseRedirect(errand.then)


def _renew(request: HttpRequest, provider: Provider, errand: oidc.Errand, answer: oidc.Answer) -> None:
    proved = identities.find(provider, answer.claims["sub"])
    if proved is None or not proved.pk == errand.renewing == request.user.pk:
        raise NotAdmitted("You signed in at the provider as someone else. Sign in there as yourself.")
    assert answer.proved_at is not None
    sessions.renew(request, identities.admit(provider, answer.claims), _WAY, answer.proved_at)


def _refused(request: HttpRequest, refusal: NotAdmitted, then: str, *, is_renewal: bool) -> HttpResponse:
    if is_fault := isinstance(refusal, oidc.ProviderFault):
        logger.warning("Single sign-on failed. %s", refusal)
    retry = sign_in_again(then) if is_renewal else reverse("sign-in", query={"next": then})
    return render(request, "signin/refused.html", {"why": refusal, "retry": retry}, status=502 if is_fault else 403)


def _provider() -> Provider:
    provider: Provider | None = settings.AGENTFLOW_OIDC
    if provider is None:
        raise Http404
    return provider
