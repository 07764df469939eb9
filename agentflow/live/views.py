"""The event stream of a page. Its address is signed by the page, which has already checked who is asking."""

from django.core import signing
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_GET

from agentflow.live import holding


def _signer(request: HttpRequest) -> signing.Signer:
    return signing.Signer(salt=f"live {request.user.pk}")


def address(request: HttpRequest, topic: object) -> str:
    return reverse("live", args=[_signer(request).sign(str(topic))])


@require_GET
def events(request: HttpRequest, signed_topic: str) -> HttpResponse:
    try:
        return holding.stream(_signer(request).unsign(signed_topic))
    except signing.BadSignature:
        raise Http404 from None
