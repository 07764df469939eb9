"""The arguments of the commands that list, show and decide obligations."""

from agentflow.cli.arguments import values
from agentflow.cli.arguments.declaring import Commands, add, add_json, add_paging, add_search, family

STATUSES = ("pending", "approved", "rejected", "returned", "answered", "expired", "withdrawn")
KINDS = ("approval", "question", "in_doubt", "undo_failed", "repeat")


def add_obligations(commands: Commands) -> None:
    group = family(commands, "obligations", "list, show and decide approvals, questions and doubts")
    listing = add(group, "list", "obligations.list_obligations", "list obligations, oldest first")
    listing.add_argument(
        "--status", action="extend", nargs="+", type=values.word, choices=(*STATUSES, "any"), help="default: pending"
    )
    listing.add_argument("--kind", type=values.word, choices=KINDS)
    listing.add_argument("--run", type=values.text, help="its id, the start of that, or its key")
    for flag in ("--workflow", "--action", "--group"):
        listing.add_argument(flag, type=values.text, metavar="NAME")
    add_search(listing)
    add_paging(listing)
    add_json(listing, "an obligation")

    show = add(group, "show", "obligations.show", "show all of a request, with its digest")
    approve = add(group, "approve", "deciding.approve", "approve, as the person whose token is in AGENTFLOW_TOKEN")
    approve.add_argument("--arguments", metavar="JSON", help="an edit: those that change; - for standard input")
    approve.add_argument("--condition", action="append", default=[], dest="conditions", metavar="TEXT")
    reject = add(group, "reject", "deciding.reject", "reject, as that person")
    send_back = add(group, "return", "deciding.send_back", "send back for changes, as that person")
    answer = add(group, "answer", "deciding.answer", "answer a question or settle a doubt, as that person")
    given = answer.add_mutually_exclusive_group(required=True)
    given.add_argument("--answer", metavar="JSON", help="a question's fields; - for standard input")
    for flag, finding, about in (
        ("--happened", "happened", "the call happened"),
        ("--try-again", "retry", "it did not: make it again"),
        ("--did-not-happen", "did_not_happen", "it did not: give it up"),
    ):
        given.add_argument(flag, action="store_const", const=finding, dest="finding", help=about)
    answer.add_argument("--result", metavar="TEXT", help="what the call that happened gave, such as a receipt")

    for command in (show, approve, reject, send_back, answer):
        command.add_argument("obligation", metavar="OBLIGATION", help="its id, or the start of that")
        add_json(command, "the obligation on")
    for command in (approve, reject, send_back, answer):
        command.add_argument(
            "--digest",
            type=values.digest,
            help="of the request that you read; without it, it is shown and you are asked",
        )
    for command in (approve, answer):
        command.add_argument("--comment", default="", metavar="TEXT")
    for command in (reject, send_back):
        command.add_argument("--comment", required=True, type=values.text, metavar="TEXT", help="why; the run is told")
