"""A request as a terminal shows it: to read, and before a decision is confirmed."""

from typing import Any

from agentflow.cli import terminal
from agentflow.cli.terminal import moment, one_line, print_section, without_blanks
from approvals.models import Obligation, in_words
from approvals.pages.forms import ANSWERS

_FLAGS = {"happened": "--happened", "retry": "--try-again", "did_not_happen": "--did-not-happen"}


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
