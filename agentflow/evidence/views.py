"""The page of a decision's story, and the page from which a bundle is exported."""

from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_safe

from agentflow.evidence import showing, stories
from agentflow.evidence.forms import ScopeForm
from agentflow.evidence.packing import Bundle, NotExported
from agentflow.evidence.stories import Story
from audit import journals
from audit.access import READ_HISTORY, account_of
from audit.pages import downloads, streaming
from audit.seals import tree


@require_safe
def story(request: HttpRequest, trail: UUID, obligation_id: UUID) -> HttpResponse:
    found = _find(request, trail, obligation_id)
    context = showing.context(found, lambda file: reverse("story-file", args=[trail, obligation_id, file["id"]]))
    context |= {"soundness": found.soundness(), "shown_to_model": showing.last_view(found)}
    return render(request, "evidence/story.html", context)


@require_safe
def file(request: HttpRequest, trail: UUID, obligation_id: UUID, file_id: UUID) -> HttpResponse:
    found = _find(request, trail, obligation_id)
    return downloads.download(found.subject.keyring, found.files, file_id)


def _find(request: HttpRequest, trail: UUID, obligation_id: UUID) -> Story:
    account_of(request, READ_HISTORY)
    if (found := stories.find(trail, obligation_id)) is None:
        raise Http404
    return found


@require_http_methods(["GET", "HEAD", "POST"])
def bundle(request: HttpRequest) -> HttpResponseBase:
    account, is_sent = account_of(request, READ_HISTORY), request.method == "POST"
    form = ScopeForm(request.POST if is_sent else {"of": request.GET["of"]} if "of" in request.GET else None)
    if form.is_valid() and is_sent:
        try:
            made = Bundle(form.scope, account.username, journals.of(account), reveal=form.cleaned_data["reveal"])
            return streaming.Download(made.pieces(), form.scope.file_name, "application/zip")
        except NotExported as error:
            form.add_error(None, str(error))
    status = 422 if is_sent else 200
    return render(request, "evidence/bundle.html", {"form": form, "key": str(tree.key())}, status=status)
