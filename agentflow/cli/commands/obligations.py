"""The commands that list and show obligations. Those that decide are in `deciding`."""

from argparse import Namespace

from django.db.models import Exists, OuterRef, QuerySet, prefetch_related_objects

from agentflow.accounts.models import Account
from agentflow.accounts.scopes import Scope
from agentflow.cli import caller, reading, terminal
from agentflow.cli.explaining import explained
from agentflow.cli.request_sheet import print_request
from agentflow.cli.terminal import moment, one_line, short
from agentflow.engine import access as run_access
from agentflow.engine.models import Run
from agentflow.interfaces.representations import describe_obligation
from agentflow.site.errors import SetupError
from approvals import access
from approvals.errors import NotVisible
from approvals.models import Obligation


@explained
def list_obligations(options: Namespace) -> None:
    account = caller.find(Scope.READ_OBLIGATIONS)
    rows = visible = _visible(account)
    named = {"asked_by": options.workflow, "kind": options.kind, "action": options.action}
    named |= {"reviewers__contains": options.group and [options.group], "created_at__gte": reading.since(options.since)}
    rows = rows.filter(**{name: value for name, value in named.items() if value})
    if "any" not in (statuses := options.status or ["pending"]):
        rows = rows.filter(status__in=statuses)
    if options.run:
        rows = rows.filter(owner_id=_run(account, visible, options.run, options.workflow).id)
    for word in (options.search or "").split():
        rows = rows.filter(title__icontains=word)
    found = reading.page_of(
        rows, options.limit, find(account, options.after) if options.after else None, newest_first=False
    )
    listed = found[: options.limit]
    if options.json:
        Obligation.load_masks(listed)
        prefetch_related_objects(listed, "decisions")
        for each in listed:
            terminal.print_json(describe_obligation(each))
    elif listed:
        terminal.print_table(("ID", "KIND", "STATUS", "WITH", "EXPIRES", "TITLE"), map(_row, listed))
    else:
        print("No obligation matches." if options.status else "None is pending. `--status any` lists settled ones too.")
    reading.tell_of_more(found, options.limit)


def _row(each: Obligation) -> tuple[str, ...]:
    expires = moment(each.deadline) if each.deadline and each.is_pending else ""
    marks = "[alert] " * each.has_alert + "[edited] " * (each.revision > 1)
    return short(each.id), each.kind, each.status, each.assignee or each.addressees, expires, marks + each.title


@explained
def show(options: Namespace) -> None:
    account = caller.find(Scope.READ_OBLIGATIONS)
    obligation = find(account, options.obligation)
    told = describe_obligation(obligation, alone=True)
    if options.json:
        return terminal.print_json(told)
    print_request(obligation, told)
    if not obligation.is_pending:
        return None
    print()
    if why_not := account and access.why_not(account, obligation):
        return terminal.say(why_not)
    which = f"{short(told['id'])} --digest {told['digest'][:16]}"
    ways = (f"  agentflow obligations {verb} {which}" for verb in told["offered"])
    return print("To decide exactly this, begin with:", *ways, sep="\n")


def find(account: Account | None, name: str) -> Obligation:
    if (found := reading.one_of(_visible(account), name)) is None:
        raise NotVisible
    return found


def _visible(account: Account | None) -> QuerySet[Obligation]:
    return access.visible_to(account) if account else Obligation.objects.all()


def _run(account: Account | None, visible: QuerySet[Obligation], name: str, workflow: str | None) -> Run:
    runs = Run.objects.filter(workflow=workflow) if workflow else Run.objects.all()
    if account:
        # A reviewer sees no runs, yet may name one that has asked them something.
        is_seen = Exists(run_access.visible_to(account).filter(id=OuterRef("id")))
        runs = runs.filter(is_seen | Exists(visible.filter(owner_id=OuterRef("id"))))
    if (run := reading.one_of(runs, name)) is None:
        raise SetupError(one_line(f"No run that you may see has the id or key {name!r}."))
    return run
