"""A page that meets something erased says so, with 410. Views check who is asking before they open anything."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin

from agentflow.privacy import finding
from approvals.models import Obligation
from audit.encryption.cipher import Erased


class SayErased(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, Erased):
            return None
        if not request.user.is_authenticated:
            words = {"title": "This was erased", "detail": "Nothing of it can be shown or changed any more."}
            return render(request, "error.html", words, status=410)
        named = request.resolver_match.kwargs if request.resolver_match else {}
        asked = named.get("obligation_id")
        obligation = Obligation.objects.filter(id=asked).defer("request_box").first() if asked else None
        trail = obligation.trail_id if obligation else named.get("run_id") or named.get("trail")
        context = {"obligation": obligation, "trail": trail, "is_relative": trail and not finding.erasure_of(trail)}
        return render(request, "privacy/erased.html", context, status=410)
