"""The event stream of a page. Its address is signed by the page, which has already checked who is asking."""

from django.core import signing
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_GET

from agentflow.live import holding


def _signer(request: HttpRequest) -> signing.Signer:
    return signing.Signer(salt=f"live {request.user.pk}")


def address(request: HttpRequest, topic: object) -> str:
    drawn_at = int(getattr(request, "scope", {}).get(holding.ASKED_AT, 0))
    return reverse("live", args=[_signer(request).sign(f"{topic}@{drawn_at}")])


@require_GET
def events(request: HttpRequest, signed_topic: str) -> HttpResponse:
    try:
        topic, _, drawn_at = _signer(request).unsign(signed_topic).partition("@")
    except signing.BadSignature:
        raise Http404 from None
    return holding.stream(topic, int(drawn_at or 0))
