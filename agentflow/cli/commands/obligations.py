"""The commands that list and show obligations. Those that decide are in `deciding`."""

from argparse import Namespace
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet, prefetch_related_objects

from agentflow.accounts.models import Account
from agentflow.accounts.scopes import Scope
from agentflow.cli import caller, reading, terminal
from agentflow.cli.explaining import explained
from agentflow.cli.terminal import moment, one_line, print_section, short, without_blanks
from agentflow.engine import access as run_access
from agentflow.engine.models import Run
from agentflow.interfaces.representations import describe_obligation
from agentflow.site.errors import SetupError
from approvals import access
from approvals.errors import NotVisible
from approvals.models import Obligation, in_words
from approvals.pages.forms import ANSWERS

_FLAGS = {"happened": "--happened", "retry": "--try-again", "did_not_happen": "--did-not-happen"}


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


def print_request(obligation: Obligation, told: dict[str, Any]) -> None:
    """All that its digest covers, from its masked description. The call comes last, nearest to the decision."""
    terminal.say(one_line(told["title"]))
    terminal.print_values(without_blanks(_facts(obligation, told)), 2)
    blocks = told["evidence"]
    for block in blocks:
        if block["block"] not in ("alert", "check"):
            _print_evidence(block)
    checks = sorted((each for each in blocks if each["block"] == "check"), key=lambda each: not each["passed"])
    if checks:
        print("\nChecked by the system")
    for check in checks:
        terminal.print_values({"passed " if check["passed"] else "WARNING": check["text"]}, 2)
    for alert in (each for each in blocks if each["block"] == "alert"):
        print_section("ALERT", without_blanks({name: alert.get(name) for name in ("text", "was", "now")}))
    if edit := told["edit"]:
        print_section(f"Before {edit['by']} edited it, and since the title was written", edit["before"])
    if told["action"]:
        heading = "What will run" if told["kind"] == "approval" and obligation.is_pending else "The call"
        print_section(f"{heading}: {told['action']}", told["arguments"] or {"arguments": "none"})
    if told["kind"] == "question" and told["schema"]:
        print_section("The fields of --answer", _asked_for(told["schema"]))
    print_section("SINCE IT WAS ASKED", dict(enumerate(told["notes"], 1)))
    outcomes = {f"if {way.replace('_', ' ')}": text for way, text in told["wording"].items() if way != "button"}
    print_section("What follows", without_blanks(outcomes))
    flags = {str(ANSWERS[name]): flag for name, flag in _FLAGS.items()}
    print_section("Choices", {flags[str(c["answer"])]: f"{c['label']}. {c['consequence']}" for c in told["choices"]})
    print_section("Decisions", {n: _decision(each, told["revision"]) for n, each in enumerate(told["decisions"], 1)})


def _facts(obligation: Obligation, told: dict[str, Any]) -> dict[str, Any]:
    requested = f" for {told['requested_by']}" if told["requested_by"] else ""
    stages = [f"{each['quorum']} of {in_words(each['reviewers'])}" for each in told["stages"]]
    return {
        "Id": told["id"],
        "Status": f"{told['status']} {told['kind']}{', erased' * told['erased']}",
        "Withdrawn": told["withdrawn_because"],
        "Asked": f"{moment(told['created_at'])} by {told['asked_by']}, started by {told['started_by']}{requested}",
        "Forked by": None if told["erased"] else obligation.request.get("forked_by"),
        "Run": told["run"],
        "Follows": told["previous"],
        "Needs": ", then ".join(stages),
        "Now with": (obligation.is_pending and (told["assignee"] or obligation.addressees)) or None,
        "Expires": (obligation.is_pending and told["deadline"] and moment(told["deadline"])) or None,
        "May yet arrive": told["may_arrive_until"] and f"until {moment(told['may_arrive_until'])}",
        "Undoing": {True: "it can be undone", False: "it CANNOT be undone"}.get(told["reversible"]),
        "Editable": ", ".join(told["editable"]),
        "Sign-in": told["fresh_sign_in_seconds"] and "approving takes a fresh one, and so its page",
        "Digest": told["digest"],
        "Page": told["url"],
    }


def _print_evidence(block: dict[str, Any]) -> None:
    kind, content = block["block"], {name: item for name, item in block.items() if name not in ("block", "title")}
    if kind == "facts":
        content = block["values"]
    elif kind == "table":
        names = [f"{name}{' ' * block['columns'][:index].count(name)}" for index, name in enumerate(block["columns"])]
        rows: dict[Any, Any] = {n: dict(zip(names, row, strict=False)) for n, row in enumerate(block["rows"], 1)}
        content = {**rows, **(block.get("totals") or {})}
    else:
        content = without_blanks(content)
    # Ours comes first, so that no title can pass for the heading of the call.
    source = "The agent says, and nothing has checked" if kind == "reasoning" or block.get("by") else "Evidence"
    print_section(one_line(f"{source}: {block.get('title') or kind}"), content)


def _asked_for(schema: dict[str, Any]) -> dict[str, str]:
    def about(name: str, field: dict[str, Any]) -> str:
        ways = [field, *field.get("anyOf", ())]
        ways = [schema.get("$defs", {}).get(way.get("$ref", "").rpartition("/")[2], way) for way in ways]
        kinds = (way.get("enum") or [way.get("format") or way.get("type")] for way in ways)
        words = " or ".join(str(kind) for each in kinds for kind in each if kind not in (None, "null"))
        optional = "" if name in schema.get("required", ()) else ", optional"
        return f"{words or 'any'}{optional}. {field.get('description', '')}".strip()

    return {name: about(name, field) for name, field in schema.get("properties", {}).items()}


def _decision(each: dict[str, Any], revision: int) -> dict[str, Any]:
    who = f"the rule {each['rule']}" if each["rule"] else each["actor"]
    standing_in = f" for {each['on_behalf_of']}" if each["on_behalf_of"] else ""
    void = ", void since an edit" if each["revision"] != revision else ""
    said = {name: each[name] for name in ("comment", "conditions", "answer")}
    return without_blanks(
        {"decision": f"{each['decision']}, by {who}{standing_in}, {moment(each['at'])}{void}", **said}
    )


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
