"""The commands under `agentflow runs`."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet

from agentflow.accounts.models import Account
from agentflow.accounts.scopes import Scope
from agentflow.cli import caller, reading, terminal
from agentflow.cli.explaining import explained
from agentflow.cli.terminal import counted, moment, one_line, short
from agentflow.console import causes
from agentflow.engine import access, controls, signals, starting
from agentflow.engine.costs import spending
from agentflow.engine.models import Run, Stand
from agentflow.engine.repairs import batches, retrying
from agentflow.engine.statuses import Status
from agentflow.engine.transition import IllegalTransition
from agentflow.interfaces.representations import describe_run
from agentflow.site.errors import SetupError
from agentflow.workflow.definition import workflows
from approvals import access as obligations
from approvals.models import Obligation
from audit import sentences
from audit.encryption.cipher import Erased
from audit.models import Event

_OPERATE = "engine.operate_runs"


@explained
def list_runs(options: Namespace) -> None:
    account = caller.find(Scope.READ_RUNS)
    runs = _matching(_visible(account), options)
    named = {name: getattr(options, name) for name in ("key", "started_by")}
    runs = runs.filter(**{name: value for name, value in named.items() if value})
    runs = runs.filter(status__in=options.status) if options.status else runs
    runs = runs.filter(parent=_find(account, options.parent)) if options.parent else runs
    last = _find(account, options.after) if options.after else None
    found = reading.page_of(runs, options.limit, last, newest_first=True)
    listed = found[: options.limit]
    if options.json:
        costs = spending.of_families(listed)
        for run in listed:
            terminal.print_json(_describe(account, run, costs[run.id]))
    elif listed:
        rows = ((short(r.id), r.workflow, _standing(r), r.step, moment(r.created_at), r.title) for r in listed)
        terminal.print_table(("ID", "WORKFLOW", "STATUS", "STEP", "STARTED", "TITLE"), rows)
    else:
        print(
            "No run matches." if _visible(account).exists() else "There is no run to see. `agentflow start` starts one."
        )
    reading.tell_of_more(found, options.limit)


@explained
def show(options: Namespace) -> None:
    account = caller.find(Scope.READ_RUNS)
    run = _find(account, options.run, options.workflow)
    told = _describe(account, run)
    if options.json:
        return terminal.print_json(told)
    terminal.say(one_line(run.title))
    terminal.print_values(terminal.without_blanks(_facts(run, told)), 2)
    terminal.print_section("Labels", told["labels"])
    if told["state"] is None:
        print(f"\nIts state {'was erased' if run.erased_at else 'is for auditors, and for whoever started it'}.")
    terminal.print_section("State", told["state"])
    asked = obligations.visible_to(account) if account else Obligation.objects.all()
    if not (account and caller.lacking(account, Scope.READ_OBLIGATIONS)):
        pending = asked.filter(owner_id=run.id, status="pending").order_by("created_at")
        terminal.print_section("Pending obligations", {short(each.id): each.title for each in pending})
    events = Event.objects.filter(trail=run.id, seq__gt=run.seq - options.events).defer("payload").order_by("seq")
    heading = "Events" if run.seq <= options.events else f"The last {options.events:,} of {run.seq:,} events"
    return terminal.print_section(heading, {each.seq: f"{moment(each.at)}  {sentences.say(each)}" for each in events})


def _facts(run: Run, told: dict[str, Any]) -> dict[str, Any]:
    error, cost = told["error"], told["cost"]
    unknown = f", of which {cost['unknown_calls']:,} cost an unknown sum more" if cost["unknown_calls"] else ""
    return {
        "Id": told["id"],
        "Key": run.key,
        "Workflow": f"{run.workflow}, version {run.version}",
        "Status": f"{run.status} at {run.step}{_soon(run)}",
        "Waits for": Stand(run.stand).label if told["waiting_for"] else None,
        "Error": error and f"{causes.of(error['cause']).label}: {error['message']}",
        "What to do": error and causes.of(error["cause"]).advice,
        "Note": told["note"],
        "Started": f"{moment(run.created_at)} by {run.started_by}",
        "Requested by": run.requested_by,
        "Parent": told["parent"],
        "Children": run.child_count or None,
        "Forked from": told["forked_from"],
        "Rolls back": told["rolls_back"],
        "Cost": f"USD {cost['usd']} in {cost['calls']:,} calls{unknown}" if cost["calls"] else None,
        "Page": told["url"],
    }


@explained
def pause(options: Namespace) -> int:
    return _steer(options, "pause", controls.pause)


@explained
def resume(options: Namespace) -> int:
    return _steer(options, "resume", controls.resume)


@explained
def cancel(options: Namespace) -> int:
    return _steer(options, "cancel", controls.cancel)


@explained
def retry(options: Namespace) -> int:
    if options.all == bool(options.runs):
        raise SetupError("Name the runs to retry, or give --all for every failed run that matches.")
    if options.all:
        return _retry_all(options)
    if options.cause or options.label or options.search or options.since:
        raise SetupError("--cause, --label, --search and --since choose among --all, and not among named runs.")
    return _steer(options, "retry", retrying.retry)


def _retry_all(options: Namespace) -> int:
    account = caller.find(Scope.OPERATE_RUNS, permission=_OPERATE)
    failed = _matching(_visible(account), options).filter(status=Status.FAILED).order_by("generation", "created_at")
    # Listed first, so that a run which fails again at once is not taken twice.
    due = list(failed.values_list("id", flat=True))
    retried: list[str] = []
    refused: dict[UUID, str] = {}
    for start in range(0, len(due), batches.MOST_AT_A_TIME):
        more, others = retrying.retry_each(due[start : start + batches.MOST_AT_A_TIME], caller.name_of(account))
        retried += map(str, more)
        refused |= others
    if options.json:
        reasons = [{"run": str(run_id), "reason": reason} for run_id, reason in refused.items()]
        terminal.print_json({"retried": retried, "refused": reasons, "remaining": 0})
    else:
        print(f"Retried {counted(len(retried), 'run')}." if due else "No failed run matches.")
        for run_id, reason in refused.items():
            terminal.remark(f"{short(run_id)}: {reason}")
    return 1 if refused else 0


@explained
def signal(options: Namespace) -> None:
    account = caller.find(Scope.SIGNAL_RUNS)
    run = _find(account, options.run, options.workflow, to="signal")
    payload = None if options.payload is None else reading.read_json(options.payload, "The payload", as_object=False)
    reading.load_workflows()
    if run.workflow not in workflows.newest():
        raise SetupError(
            f"{run.workflow} is not loaded here, so the signal cannot be checked. Set AGENTFLOW_WORKFLOWS."
        )
    signals.deliver(run.id, signals.prepare(run, options.name, payload), caller.name_of(account))
    _tell(account, run.id, options, f"has the signal {options.name}, and is")


def _steer(options: Namespace, verb: str, service: Callable[[UUID, str], Run]) -> int:
    """A name that finds no run stops them all. Exits with 1 if a run refused, after doing the others."""
    account, status = caller.find(Scope.OPERATE_RUNS), 0
    for run_id in dict.fromkeys(_find(account, name, options.workflow, to=verb).id for name in options.runs):
        try:
            service(run_id, caller.name_of(account))
        except (IllegalTransition, Erased) as refusal:
            terminal.remark(f"{short(run_id)}: {refusal}")
            status = 1
        else:
            _tell(account, run_id, options, "is")
    return status


def _tell(account: Account | None, run_id: UUID, options: Namespace, verb: str) -> None:
    run = Run.objects.select_related("keyring").get(id=run_id)
    if options.json:
        terminal.print_json(_describe(account, run))
    else:
        print(one_line(f"{short(run.id)} {verb} {run.status} at {run.step}{_soon(run)}."))


def _soon(run: Run) -> str:
    return f", and will {run.interrupt} at its next commit" if run.interrupt else ""


def _standing(run: Run) -> str:
    why = run.stand if run.status == Status.WAITING else run.cause if run.status == Status.FAILED else ""
    return f"{run.status}: {why}" if why and why != run.status else run.status


def _visible(account: Account | None) -> QuerySet[Run]:
    return access.visible_to(account) if account else Run.objects.all()


def _matching(runs: QuerySet[Run], options: Namespace) -> QuerySet[Run]:
    named = {"workflow": options.workflow, "cause": options.cause, "created_at__gte": reading.since(options.since)}
    named["labels__contains"] = starting.read_labels(options.label)
    for word in (options.search or "").split():
        runs = runs.filter(Q(title__icontains=word) | Q(key__icontains=word))
    return runs.filter(**{name: value for name, value in named.items() if value})


def _find(account: Account | None, name: str, workflow: str | None = None, *, to: str | None = None) -> Run:
    run = reading.one_of(_visible(account).filter(**{"workflow": workflow} if workflow else {}), name)
    if run is None:
        unseen = f", or it is not for {account.username} to see" if account else ""
        raise SetupError(one_line(f"No run has the id or key {name!r}{unseen}. Of an id, give six characters or more."))
    if to and account and not access.may(account, to, run):
        raise SetupError(f"To {to} this run takes the operator role.")
    if to:
        run.require_unerased()
    return run


def _describe(account: Account | None, run: Run, cost: spending.Total | None = None) -> dict[str, Any]:
    return describe_run(run, with_state=account is None or access.may_read_state(account, run), cost=cost)
