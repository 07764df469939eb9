"""The commands that decide an obligation. A person does, by their token: the installation's owner is nobody."""

import os
import sys
from argparse import Namespace
from typing import Any
from uuid import UUID

from agentflow.accounts.models import Account
from agentflow.accounts.scopes import Scope
from agentflow.cli import caller, reading, terminal
from agentflow.cli.commands import obligations
from agentflow.cli.explaining import explained
from agentflow.cli.request_sheet import print_request
from agentflow.interfaces.representations import describe_obligation
from agentflow.site.errors import SetupError
from approvals import access, deciding, refusals
from approvals.errors import NotAllowed
from approvals.models import Choice, Obligation
from approvals.pages.forms import ANSWERS
from approvals.votes import Route
from audit import codec

_ROUTE: Route = "command"


@explained
def approve(options: Namespace) -> None:
    edit = None if options.arguments is None else reading.read_json(options.arguments, "--arguments")
    _decide(options, Choice.APPROVE, arguments=edit, conditions=options.conditions)


@explained
def reject(options: Namespace) -> None:
    _decide(options, Choice.REJECT)


@explained
def send_back(options: Namespace) -> None:
    _decide(options, Choice.RETURN)


@explained
def answer(options: Namespace) -> None:
    if options.result is not None and options.finding != "happened":
        raise SetupError("Only a call that happened has a result, so --result goes with --happened.")
    given = ANSWERS[options.finding] if options.finding else reading.read_json(options.answer, "--answer")
    _decide(options, Choice.ANSWER, answer=given if options.result is None else {**given, "result": options.result})


def _decide(options: Namespace, choice: Choice, **said: Any) -> None:
    account = caller.holder_of(token := _token())
    reading.load_workflows()
    whole = reading.whole_id(options.obligation)
    with refusals.recorded(refusals.Attempt(UUID(whole) if whole else None, account, _ROUTE, choice)):
        if why := caller.lacking(account, Scope.DECIDE, *([] if options.digest else [Scope.READ_OBLIGATIONS])):
            raise NotAllowed(why)
        seen = obligations.find(account, options.obligation)
    if options.digest:
        digest = seen.digest if seen.digest.startswith(options.digest) else options.digest
    else:
        digest = _confirmed(account, seen, choice, {"comment": options.comment, **said}, options)
        # The token may have been revoked while its holder was reading.
        account = caller.holder_of(token)
    decided = deciding.decide(seen.id, account, choice.value, digest, comment=options.comment, route=_ROUTE, **said)
    if options.json:
        terminal.print_json(describe_obligation(decided))
    else:
        now = f"still pending, with {decided.addressees}" if decided.is_pending else decided.status
        terminal.say(f"The decision of {account.username} is recorded. {terminal.short(decided.id)} is {now}.")


def _token() -> str:
    if caller.VARIABLE in os.environ:
        return os.environ[caller.VARIABLE]
    if not sys.stdin.isatty():
        raise SetupError(
            f"A person decides. Put a token of theirs in {caller.VARIABLE}: the page Your tokens makes one."
        )
    return terminal.ask_secret("Your token (the page Your tokens makes one): ", "Nothing was decided.")


def _confirmed(account: Account, seen: Obligation, choice: Choice, said: dict[str, Any], options: Namespace) -> str:
    """The digest of what is shown here, however it has changed by the time that the person has read it."""
    if options.json or not (sys.stdin.isatty() and sys.stdout.isatty()):
        name = terminal.short(seen.id)
        raise SetupError(f"Give the --digest of the request that you read. `agentflow obligations show {name}` has it.")
    if not seen.is_pending:
        raise SetupError(f"This request is {seen.status}.")
    with refusals.recorded(refusals.Attempt(seen.id, account, _ROUTE, choice)):
        standing = access.standing(account, seen)
    print_request(seen, describe_obligation(seen, alone=True))
    terminal.print_section("What you add or change", codec.plain(terminal.without_blanks(said)))
    standing_in = f", for {standing.on_behalf_of}" if standing.on_behalf_of else ""
    print(f"\nType {choice} to do so as {account.username}{standing_in}: ", end="", flush=True)
    if sys.stdin.readline().strip().lower() != choice:
        raise SetupError("Nothing was decided.")
    return seen.digest
