"""The pages by which history leaves the installation: its proof, and its exports."""

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from audit import clock, journals, tables, verdicts
from audit.access import READ_HISTORY, account_of
from audit.exporting import Export
from audit.pages.streaming import Download
from audit.seals import tree


@require_safe
def proof(request: HttpRequest) -> HttpResponse:
    account_of(request, READ_HISTORY)
    context = {**verdicts.standing(), "sealing": verdicts.sealing(), "key": tree.key()}
    return render(request, "audit/proof.html", {**context, "has_webhook": bool(settings.AUDIT_WITNESS_URL)})


@require_safe
def checkpoint(request: HttpRequest) -> HttpResponseBase:
    account_of(request, READ_HISTORY)
    if not (sealed := verdicts.sealing().sealed) or not sealed.size:
        return redirect("proof")
    return Download([sealed.checkpoint.encode()], f"checkpoint-{sealed.size}.txt", "text/plain; charset=utf-8")


@require_http_methods(["GET", "HEAD", "POST"])
def export(request: HttpRequest) -> HttpResponseBase:
    account = account_of(request, READ_HISTORY)
    form = Export(request.POST) if request.method == "POST" else Export(initial=request.GET.dict())
    if not form.is_valid():
        return render(request, "audit/export.html", {"form": form}, status=400 if form.is_bound else 200)
    table, written_as = form.cleaned_data["table"], form.cleaned_data["format"]
    parts = form.begin(journals.of(account), account.username)
    return Download(parts, f"{table}-{clock.now():%Y-%m-%d}.{written_as}", tables.FORMATS[written_as].media_type)
