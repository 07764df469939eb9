"""The tags and filters that every template has."""

import json
import re
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from itertools import chain, repeat
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django import template
from django.conf import settings
from django.forms import BoundField
from django.template.defaultfilters import truncatechars
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from agentflow.accounts import roles
from agentflow.attention.line import workflow_name
from agentflow.console import causes, family
from agentflow.engine import access as run_access
from agentflow.engine.models import Run, Stand
from agentflow.engine.reviews import choices
from agentflow.engine.statuses import Status
from agentflow.evidence import stories
from agentflow.live import views as live_views
from agentflow.privacy import finding
from agentflow.site import demo
from agentflow.site.presentation import formats, markup, navigation
from agentflow.workflow.definition import workflows
from approvals import reassigning
from approvals.models import Obligation, in_words
from approvals.models import Status as RequestStatus
from audit import sentences
from audit.access import account_of
from audit.models import Event
from audit.sensitive import screens

register = template.Library()
register.filter("label", formats.label)
register.filter("raw", formats.raw)
register.filter("span", formats.span)
# These two mask first, since they could leave a value in pieces that the page's last pass would not know.
register.filter("markdown", lambda text: markup.markdown(screens.current().text(text)))
register.filter("truncatechars", lambda text, most: truncatechars(screens.current().text(str(text)), most))
register.filter("link_to", markup.link)
register.filter("workflow", workflow_name)
register.filter("cause", lambda cause: causes.of(cause).label)
register.filter("offer", choices.offer)
register.filter("told", choices.told)
register.filter("grouped", lambda count: f"{count:,}")
register.filter("may_reassign", reassigning.is_offered)
register.filter("groups", in_words)
register.filter("has_story", stories.is_part_of_one)
register.filter("tone", sentences.tone)
register.filter("sees_all_runs", run_access.sees_all)
register.filter("inbox_name", navigation.inbox_name)

_SUMMARY_BUDGET = 400
# Each status has a shape as well as a colour.
_LOOKS = {
    "good": ("completed", "approved", "answered", "done", "alive"),
    "waiting": ("waiting", "pending"),
    "active": ("ready", "running", "started", "intended"),
    "held": ("paused", "returned"),
    "bad": ("failed", "rejected", "in_doubt", "undo_failed", "overdue", "deaf"),
    "alert": ("repeat", "operator"),
}
_WORDS = {
    **{each.value: each.shown for each in RequestStatus},
    "dropped": "Never ran",
    "reused": "Counted as made",
    "deaf": "Not receiving",
    "repeat": "Possible repeat",
    "operator": "Needs an operator",
}


@register.filter
def sentence(event: Event) -> str:
    return sentences.say(event).replace(event.about, workflow_name(event.about))


@register.filter
def without(mapping: dict[str, Any], name: str) -> dict[str, Any]:
    return {key: item for key, item in mapping.items() if key != name}


@register.filter
def value(stored: object, under: str | tuple[object, ...] = ()) -> SafeString:
    """All of it: what a reviewer approves is never cut short."""
    return formats.Writer().write(stored, _names(under))


@register.filter
def summary(stored: object, under: str | tuple[object, ...] = ()) -> SafeString:
    return formats.Writer(_SUMMARY_BUDGET).write(stored, _names(under))


@register.filter
def message_text(text: str) -> SafeString:
    """An agent's input reaches its model as JSON. It reads as rows, if they say exactly what the text does."""
    shown = screens.current().text(text)
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(shown), dict) and json.dumps(fields, ensure_ascii=False) == shown:
            return summary(fields)
    return summary(text)


def _names(path: str | tuple[object, ...]) -> tuple[object, ...]:
    return tuple(path.split(".")) if isinstance(path, str) else path


@register.filter
def pairs(mapping: dict[Any, Any] | None) -> list[tuple[Any, Any]]:
    """`mapping.items` would find a key called "items" first."""
    return list((mapping or {}).items())


@register.filter
def filled(fields: list[BoundField]) -> list[str]:
    """The labels of those that have a value."""
    return [str(field.label) for field in fields if field.data]


@register.filter
def is_number(stored: object) -> bool:
    return isinstance(stored, int | float | Decimal) and not isinstance(stored, bool)


@register.filter
def holds_numbers(rows: list[list[object]], column: int) -> bool:
    return any(is_number(row[column]) for row in rows if column < len(row))


@register.filter
def holds_long_text(rows: list[list[object]]) -> bool:
    return any(formats.is_long(cell) for row in rows for cell in row)


@register.filter
def beneath(row: list[object], columns: list[str]) -> list[tuple[str, object]]:
    """Each cell with its column's name."""
    return list(zip(chain(columns, repeat("")), row, strict=False))


@register.filter
def status(name: str) -> SafeString:
    look = next((look for look, names in _LOOKS.items() if name in names), "over")
    return format_html("<span class='status {}'>{}</span>", look, _WORDS.get(name) or formats.label(name))


@register.filter
def standing(run: Run) -> SafeString:
    """A run's status, unless it is waiting for an operator or has been rolled back, which says more."""
    if undone := family.undoing_of(run):
        return format_html("<span class='status over'>{}</span>", undone)
    needs = {Stand.DOUBT.value: "in_doubt", Stand.OPERATOR.value: "operator"}
    return status(needs.get(run.stand, run.status) if run.status == Status.WAITING else run.status)


@register.filter
def outcome(obligation: Obligation) -> SafeString:
    """Its status, with what went amiss afterwards. That takes `owners.note_mishaps`."""
    if obligation.mishap:
        return format_html("<span class='status bad'>Approved, {}</span>", obligation.mishap)
    return status(obligation.status)


@register.filter
def runs_named(alert: str) -> list[str]:
    """The short ids in a warning of a repeat. It stores no title, which would outlast the other run's erasure."""
    return re.findall(r"\brun ([0-9a-f]{8})\b", screens.current().text(alert))


@register.filter
def facts(values: dict[str, Any]) -> SafeString:
    """A moment in UTC reads like the other times on its page. One in a zone of its own keeps that too."""

    def shown(item: Any) -> Any:
        with suppress(OverflowError):
            if isinstance(item, datetime) and item.tzname() == "UTC" and not screens.current().conceals(item):
                return formats.exact(timezone.localtime(item))
        return item

    return value({name: shown(item) for name, item in values.items()})


@register.filter
def when(moment: datetime) -> SafeString:
    """Relative, with the exact time at hand."""
    written = formats.exact(timezone.localtime(moment))
    relative = formats.relative(moment, timezone.now())
    return format_html("<time datetime='{}' title='{}'>{}</time>", moment.isoformat(), written, relative)


@register.filter
def exactly(moment: datetime) -> SafeString:
    return format_html("<time datetime='{}'>{}</time>", moment.isoformat(), formats.exact(timezone.localtime(moment)))


@register.filter
def short(identifier: object) -> SafeString:
    whole = identifier.hex() if isinstance(identifier, bytes | memoryview) else str(identifier)
    return format_html("<code class='id' title='{0}' data-copy='{0}'>{1}</code>", whole, whole[:8])


@register.inclusion_tag("components/navigation.html", takes_context=True)
def site_navigation(context: template.Context) -> dict[str, Any]:
    request = context["request"]
    account = account_of(request)
    admin = navigation.area("Admin", navigation.ADMIN, account, request.path)
    history = navigation.area("History", navigation.HISTORY, account, request.path)
    dashboard = navigation.area("Dashboard", navigation.DASHBOARD, account, request.path)
    own = navigation.area("Your account", navigation.OWN, account, request.path)
    area = next((each for each in (admin, history, dashboard, own) if each.current), None)
    sections = navigation.sections(account)
    return {
        "request": request,
        "csrf_token": context.get("csrf_token"),
        "account": account,
        "roles": roles.roles_of(account),
        "sections": sections,
        "current": navigation.current_section(sections, area, request.path),
        "admin": admin,
        "own": own,
        "area": area,
        "samples": demo.sample_people() if demo.is_sample(request) else None,
        "is_demo": settings.AGENTFLOW_DEMO,
    }


@register.inclusion_tag("components/workflow_choice.html")
def workflow_choice(*, to_schedule: bool = False) -> dict[str, Any]:
    """One that is named under another, as `loan.score` is under `loan`, is folded away."""
    loaded = workflows.newest()
    parts = [each for name, each in loaded.items() if name.rpartition(".")[0] in loaded]
    wholes = [each for each in loaded.values() if each not in parts]
    return {"workflows": wholes, "parts": parts, "to_schedule": to_schedule}


@register.inclusion_tag("privacy/notice.html", takes_context=True)
def erasure_notice(context: template.Context, trail: UUID) -> dict[str, Any]:
    """Who erased it and when, if anyone did. Why is for those who read the history."""
    return {"erasure": finding.erasure_of(trail), "with_reason": context["request"].user.has_perm("audit.read_history")}


@register.inclusion_tag("components/live.html", takes_context=True)
def live(context: template.Context, topic: object, page: str = "", **query: str) -> dict[str, Any]:
    """Have the page's `data-live` parts read again whenever there is a hint about the topic."""
    request = context["request"]
    page = request.get_full_path() if request.method == "GET" else page or request.path
    return {
        "stream": live_views.address(request, topic),
        "page": f"{page}{'&' if '?' in page else '?'}{urlencode(query)}" if query else page,
    }
