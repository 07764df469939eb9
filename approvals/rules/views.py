"""The rules pages: reading a version, and drafting, backtesting and saving the next."""

from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from approvals import staffing
from approvals.errors import Outdated, Refused
from approvals.inbox.queue import Queue
from approvals.models import Obligation, Status
from approvals.rules import backtest, changes, document, files, known_actions, versions
from approvals.rules.forms import FORMS, DraftForm
from approvals.rules.models import POLICY_ID
from approvals.rules.versions import Version
from audit.access import account_of
from audit.models import Event

_VERSIONS_SHOWN = 10
_FINDINGS_SHOWN = 200


@require_safe
def rules(request: HttpRequest) -> HttpResponse:
    account = account_of(request, "rules.read_rules")
    shown, current = _asked_for(request), versions.current()
    context = {
        "version": shown,
        "policy": shown.document,
        "is_current": shown.number == current.number,
        "may_change": shown.number == current.number and account.has_perm("rules.change_rules"),
        "waiting": Obligation.objects.filter(owner_id=POLICY_ID, status=Status.PENDING).order_by("created_at"),
        "owed": set(Queue(account).changes().values_list("id", flat=True)),
        "saves": Event.objects.filter(trail=POLICY_ID, kind=versions.SAVED).order_by("-seq")[:_VERSIONS_SHOWN],
        **_warnings(shown.document),
    }
    return render(request, "rules/rules.html", context)


@require_safe
def export(request: HttpRequest) -> HttpResponse:
    account_of(request, "rules.read_rules")
    shown = _asked_for(request)
    headers = {"Content-Disposition": f'attachment; filename="rules-{shown.number}.toml"'}
    return HttpResponse(files.write(shown.document, shown.number), "application/toml; charset=utf-8", headers=headers)


@require_http_methods(["GET", "HEAD", "POST"])
def draft(request: HttpRequest, kind: str) -> HttpResponse:
    admin = account_of(request, "rules.change_rules")
    if kind not in FORMS:
        raise Http404
    current, make = versions.current(), FORMS[kind]
    name = request.GET.get("name") if make.part else None
    context: dict[str, Any] = {
        "kind": kind,
        "name": name,
        "needs_second": current.document.second_admin,
        "reach": changes.REACH,
    }
    if request.method != "POST":
        form = make(initial={**_as_typed(current, make, name), "based_on": current.number})
        return render(request, "rules/draft.html", {**context, "form": form})
    form, intent, status = make(request.POST, request.FILES), request.POST.get("do"), 422
    new = form.draft(current.document, name, removing=intent == "remove")
    if new is not None and intent in ("save", "remove") and "based_on" in form.cleaned_data:
        try:
            waiting = changes.save(new, form.cleaned_data["based_on"], admin)
        except Outdated as refusal:
            form.add_error(None, f"{refusal} Look at them again, then repeat your change.")
            status = 409
        except Refused as refusal:
            form.add_error(None, str(refusal))
        else:
            saved = f"Version {versions.current().number} of the rules is in force. {changes.REACH}"
            messages.success(request, "Another admin must approve this change." if waiting else saved)
            return redirect("rules")
    elif new is not None:
        report, status = backtest.run(new), 200
        context |= {
            "report": report,
            **_warnings(new),
            "answers": backtest.ANSWERS.values(),
            "changes": document.differences(current.document, new),
            "findings": {
                "Where it differs from people": report.differences[::-1],
                "Where it could not be judged": report.errors[::-1],
            },
            "most": _FINDINGS_SHOWN,
        }
    return render(request, "rules/draft.html", {**context, "form": form}, status=status)


def _asked_for(request: HttpRequest) -> Version:
    try:
        return versions.numbered(int(request.GET["version"])) if "version" in request.GET else versions.current()
    except (ValueError, Event.DoesNotExist):
        raise Http404 from None


def _as_typed(version: Version, form: type[DraftForm], name: str | None) -> dict[str, Any]:
    if name is None:
        return {setting: getattr(version.document, setting) for setting in document.SETTINGS}
    entry = next((each for each in version.document.plain().get(form.part, []) if each["name"] == name), None)
    if entry is None:
        raise Http404
    return {key: ", ".join(value) if isinstance(value, list) else value for key, value in entry.items()}


def _warnings(policy: document.Document) -> dict[str, Any]:
    """Of names that would make a rule miss its calls, or send them to nobody."""
    staffed = staffing.roster()
    empty = sorted(policy.groups - staffed.keys())
    return {
        "empty_groups": empty,
        "look_alikes": [(name, group) for name in empty for group in staffed if name.casefold() == group.casefold()],
        "unknown_actions": known_actions.unmatched(policy),
        "misnamed_arguments": known_actions.misnamed_arguments(policy),
    }
