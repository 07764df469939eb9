"""The commands under `agentflow schedules`."""

from argparse import Namespace
from contextlib import suppress
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from django.conf import settings

from agentflow.accounts.models import Account
from agentflow.accounts.scopes import Scope
from agentflow.cli import caller, reading, terminal
from agentflow.cli.explaining import explained
from agentflow.cli.terminal import moment, one_line, short
from agentflow.engine import starting
from agentflow.interfaces.representations import describe_run
from agentflow.schedules import access, changing, firing
from agentflow.schedules.changing import Terms
from agentflow.schedules.inputs import Input
from agentflow.schedules.models import Schedule, existing
from agentflow.schedules.trouble import Trouble, troubles
from agentflow.site.errors import SetupError
from audit import codec
from audit.encryption.cipher import Unreadable
from audit.models import SYSTEM
from audit.text import fits_column

_NEXT = 5
_TERMS = ("cron", "zone", "overlaps", "catches_up")


def _operator(*scopes: Scope) -> Account | None:
    return caller.find(*(scopes or (Scope.OPERATE_RUNS, Scope.START_RUNS)), permission="engine.operate_runs")


@explained
def list_schedules(options: Namespace) -> None:
    account, listed = _operator(Scope.READ_RUNS), list(existing())
    found = troubles(listed)
    if options.json:
        for each in listed:
            terminal.print_json(_describe(account, each, found))
    elif listed:
        terminal.print_table(("NAME", "WORKFLOW", "NEXT", "LAST RUN", "WHEN"), map(_row, listed))
        for trouble in found:
            print()
            terminal.say(f"{trouble.schedule.name}: {trouble.cause} {trouble.remedy}")
    else:
        print("There is no schedule. `agentflow schedules add` makes one.")


def _row(schedule: Schedule) -> tuple[str, ...]:
    last = schedule.runs.only("status").first()
    coming = schedule.times.written(schedule.next_at) if schedule.next_at else _status(schedule)
    return (
        schedule.name,
        schedule.workflow,
        coming,
        f"{short(last.id)} {last.status}" if last else "none",
        schedule.times.in_words,
    )


@explained
def show(options: Namespace) -> None:
    _print(_operator(Scope.READ_RUNS), _find(options.name), options)


@explained
def add(options: Namespace) -> None:
    account, given = _operator(), reading.read_json(options.input or "{}", "--input")
    reading.load_workflows()
    chosen = {name: value for name in _TERMS if (value := getattr(options, name)) is not None}
    terms = Terms(**{"zone": "UTC", **chosen}, input=given, labels=starting.read_labels(options.label or []))
    _print(account, changing.make(options.name, options.workflow, terms, account), options)


@explained
def change(options: Namespace) -> None:
    account, seen = _operator(), _find(options.name)
    given = None if options.input is None else reading.read_json(options.input, "--input")
    reading.load_workflows()
    chosen = {name: getattr(seen if getattr(options, name) is None else options, name) for name in _TERMS}
    terms = Terms(**chosen, input=given, labels=None if options.label is None else starting.read_labels(options.label))
    _print(account, changing.change(seen, terms, account), options)


@explained
def control(options: Namespace) -> None:
    account = _operator()
    service = {"pause": changing.pause, "resume": changing.resume, "dismiss": changing.dismiss}[options.verb]
    schedule = service(_find(options.name).id, account)
    if options.json:
        terminal.print_json(_describe(account, schedule, troubles([schedule])))
    else:
        coming = f" It is next due on {schedule.times.written(schedule.next_at)}." if schedule.next_at else ""
        print(f"{schedule.name} is {_status(schedule)}.{coming}")


@explained
def remove(options: Namespace) -> None:
    account = _operator()
    print(f"{changing.remove(_find(options.name).id, account).name} is removed. Its runs go on.")


@explained
def run(options: Namespace) -> None:
    account, schedule = _operator(), _find(options.name)
    missed: datetime | None = options.moment
    if missed and missed.tzinfo is None:
        missed = missed.replace(tzinfo=ZoneInfo(schedule.zone))
    started = firing.run_now(schedule.id, account, moment=missed)
    told = describe_run(started, with_state=account is None or account.has_perm("engine.read_runs"))
    if options.json:
        terminal.print_json(told)
    else:
        print(f"Started {short(started.id)}. {told['url']}")


def _find(name: str) -> Schedule:
    if (found := existing().filter(name=changing.as_name(name)).first() if fits_column(name) else None) is None:
        raise SetupError(one_line(f"There is no schedule named {name!r}. `agentflow schedules list` shows them."))
    return found


def _status(schedule: Schedule) -> str:
    return {"": "on", SYSTEM: "stopped"}.get(schedule.paused_by, "paused")


def _describe(account: Account | None, schedule: Schedule, found: list[Trouble]) -> dict[str, Any]:
    last, given = schedule.runs.only("status", "created_at").first(), None
    with suppress(Unreadable):
        given = Input.of(schedule)
    described = {
        "id": schedule.id,
        **schedule.terms,
        "status": _status(schedule),
        "in_words": schedule.times.in_words,
        "next": [schedule.times.local(each).isoformat() for each in schedule.next_times(_NEXT)],
        "last_run": last and {"id": last.id, "status": last.status, "created_at": last.created_at},
        "troubles": [
            {"kind": each.kind, "cause": each.cause, "remedy": each.remedy}
            for each in found
            if each.schedule is schedule
        ],
        "input": given.mask.hide_fields(given.values) if given and access.may_read_input(account, schedule) else None,
        "labels": given.labels if given else {},
        "url": settings.AGENTFLOW_URL + schedule.get_absolute_url(),
    }
    plain: dict[str, Any] = codec.plain(described)
    return plain


def _print(account: Account | None, schedule: Schedule, options: Namespace) -> None:
    told = _describe(account, schedule, troubles([schedule]))
    if options.json:
        return terminal.print_json(told)
    last = told["last_run"]
    facts = {
        "When": f"{told['in_words']} ({schedule.cron})",
        "Starts": f"{schedule.workflow}, version {schedule.version}",
        "Overlap": "runs may overlap" if schedule.overlaps else "a time is skipped while an earlier run is unfinished",
        "After an outage": "the latest missed time is started" if schedule.catches_up else "nothing is started late",
        "Requested by": schedule.requested_by,
        "Cannot approve": ", ".join(schedule.barred),
        "Last run": f"{short(last['id'])}, {last['status']}, started {moment(last['created_at'])}" if last else "none",
        "Page": told["url"],
    }
    print(f"{schedule.name} is {told['status']}")
    terminal.print_values(facts, 2)
    terminal.print_section("Next times", dict(enumerate(map(schedule.times.written, schedule.next_times(_NEXT)), 1)))
    terminal.print_section("Input", told["input"] or {})
    terminal.print_section("Labels", told["labels"])
    return terminal.print_section("Trouble", {t["kind"]: f"{t['cause']} {t['remedy']}" for t in told["troubles"]})
