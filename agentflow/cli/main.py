"""The command line. Each command's module is imported only when it is called, so that `--help` is instant."""

import argparse
import gc
import importlib
import os
import re
import sys
from collections.abc import Sequence
from datetime import timedelta
from typing import NoReturn
from uuid import UUID

from agentflow.site.environment import DEFAULT_PORT
from agentflow.site.errors import SetupError

_DJANGO_COMMANDS = ("check", "clearsessions", "dbshell", "makemigrations", "shell", "showmigrations")
# Django must be set up before these modules can be imported.
_USING_MODELS = (
    "accounts",
    "auditing",
    "credentials",
    "evidence",
    "keys",
    "memory",
    "privacy",
    "rules",
    "saving",
    "seeding",
    "signing_in",
    "starting",
)
# With Python's default, a tenth of a start goes on searching what was just imported for garbage.
_OBJECTS_BETWEEN_COLLECTIONS = 10_000
_ROLES = ("reviewer", "operator", "auditor", "admin", "agent")


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        if words and words[0] in _DJANGO_COMMANDS:
            _run_django(words)
        options = _parser().parse_args(words or ["--help"])
        module, function = options.handler.split(".")
        if module in _USING_MODELS:
            from agentflow.site import bootstrap

            bootstrap.connect()
        sys.exit(getattr(importlib.import_module(f"agentflow.cli.{module}"), function)(options))
    except SetupError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # Whoever read our output has what they wanted, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)


def _run_django(words: list[str]) -> NoReturn:
    from django.core.management import execute_from_command_line

    from agentflow.site import bootstrap, environment

    if words[0] not in ("check", "makemigrations"):
        environment.require_servers()
    os.environ["DJANGO_SETTINGS_MODULE"] = bootstrap.SETTINGS
    importlib.import_module("agentflow.site.checks")
    execute_from_command_line(["agentflow", *words])
    sys.exit(0)


def _port(written: str) -> int:
    if not written.isdecimal() or not 0 < int(written) < 65536:
        raise argparse.ArgumentTypeError(f"{written!r} is not a port from 1 to 65535")
    return int(written)


def _count(written: str) -> int:
    if not written.isdecimal() or not 0 < int(written) < 2**31:
        raise argparse.ArgumentTypeError(f"{written!r} is not a whole number from 1")
    return int(written)


def _span(written: str) -> timedelta:
    if not (parts := re.fullmatch(r"([0-9]{1,6}) ?(d|days?|h|hours?|m|minutes?|)", written.strip().lower())):
        raise argparse.ArgumentTypeError(f"{written!r} is not a length of time such as 90d, 12h or 30m")
    return timedelta(**{{"h": "hours", "m": "minutes"}.get(parts[2][:1], "days"): int(parts[1])})


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="agentflow",
        description="Durable workflows for AI agents, with human approval and an audit trail.",
        epilog="New here? Run `agentflow demo`.",
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def add(
        group: "argparse._SubParsersAction[argparse.ArgumentParser]", name: str, handler: str, summary: str
    ) -> argparse.ArgumentParser:
        command = group.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        command.set_defaults(handler=handler)
        return command

    def family(name: str, summary: str) -> "argparse._SubParsersAction[argparse.ArgumentParser]":
        return commands.add_parser(name, help=summary).add_subparsers(metavar="COMMAND", required=True)

    demo = add(commands, "demo", "demo.demo", "run everything, with the examples, sample accounts and sample work")
    up = add(commands, "up", "up.up", "run everything: the database, Redis, the pages, a worker and a scheduler")
    for command in (demo, up):
        command.add_argument(
            "--workflows", action="extend", nargs="+", default=[], metavar="FILE_OR_MODULE", help="workflows to load"
        )

    start = add(commands, "start", "starting.start", "start a run, or one for each file")
    start.add_argument("workflow", metavar="WORKFLOW")
    start.add_argument("files", nargs="*", metavar="FILE", help="fills the state's one File field")
    start.add_argument("--input", default="{}", metavar="JSON", help="the state's fields, as a JSON object")
    start.add_argument("--key", help="such as a ticket number: starting again with it gives the same run")
    start.add_argument("--requested-by", metavar="NAME", help="who asked for it, and so may not approve it")
    start.add_argument("--label", action="append", default=[], metavar="NAME=VALUE", help="such as customer=acme")
    start.add_argument("--wait", action="store_true", help="until each run waits or ends")
    start.add_argument("--json", action="store_true", help="print a run a line, in order")

    user = family("user", "add, list and change accounts")
    user_add = add(user, "add", "accounts.add_user", "add an account")
    user_add.add_argument("name", metavar="NAME")
    user_add.add_argument("--role", action="extend", nargs="+", required=True, choices=_ROLES, dest="roles")
    user_add.add_argument("--group", action="extend", nargs="+", default=[], dest="groups", metavar="GROUP")
    user_add.add_argument("--email", default="", help="a run requested under this address is this person's own")
    user_add.add_argument("--person", metavar="NAME", help="who stands behind an agent, and so may not approve for it")
    user_list = add(user, "list", "accounts.list_users", "list accounts, with their roles, groups and last sign-in")
    user_list.add_argument("--json", action="store_true", help="print an account a line")
    change = add(
        user, "change", "accounts.change_user", "replace an account's roles, groups or address, or switch it off"
    )
    change.add_argument("name", metavar="NAME")
    change.add_argument("--role", action="extend", nargs="+", choices=_ROLES, dest="roles")
    change.add_argument("--group", action="extend", nargs="*", dest="groups", metavar="GROUP")
    change.add_argument("--email", help="its address; an empty one removes it")
    change.add_argument("--active", action=argparse.BooleanOptionalAction, help="whether it can sign in and use tokens")
    password = add(user, "password", "accounts.set_password", "give an account a new password")
    password.add_argument("name", metavar="NAME")
    for command in (user_add, password):
        source = command.add_mutually_exclusive_group()
        source.add_argument("--password-stdin", action="store_true", help="read the password from standard input")
        source.add_argument("--link", action="store_true", help="make a link by which the person chooses it")
    add(user, "reset-two-step", "signing_in.reset_two_step", "end an account's one-time codes").add_argument("name")
    connect = add(user, "connect", "signing_in.connect", "move an account over to single sign-on")
    connect.add_argument("name", metavar="NAME")
    connect.add_argument("subject", metavar="SUBJECT", help="the person's `sub` at the provider")
    add(user, "disconnect", "signing_in.disconnect", "make an account a local one again").add_argument("name")

    rules = family("rules", "import, export and backtest the rules")
    add(rules, "import", "rules.import_rules", "replace the rules with a TOML file's").add_argument("file")
    add(rules, "export", "rules.export_rules", "print the rules as TOML")
    trial = add(rules, "backtest", "rules.backtest_rules", "show what rules would have done to past requests")
    trial.add_argument("file", nargs="?", help="default: the rules in force")

    credential = family("credential", "store, list and remove the secrets that actions use")
    add(credential, "set", "credentials.set_credential", "store one, read from standard input").add_argument("name")
    add(credential, "list", "credentials.list_credentials", "list their names, and who is granted each")
    add(credential, "remove", "credentials.remove_credential", "destroy a stored one").add_argument("name")

    token = family("token", "add, list and revoke API tokens")
    token_add = add(token, "add", "accounts.add_token", "print a new bearer token for an account")
    token_add.add_argument("name", metavar="NAME")
    token_add.add_argument(
        "--scope", action="extend", nargs="+", dest="scopes", metavar="SCOPE", help="such as runs:read; default: all"
    )
    token_add.add_argument("--expires", type=_span, metavar="SPAN", help="such as 90d or 12h; default: never")
    token_add.add_argument("--label", default="", help="what it is for")
    token_list = add(token, "list", "accounts.list_tokens", "list tokens, with their scopes, expiry and last use")
    token_list.add_argument("name", nargs="?", metavar="NAME", help="default: every account's")
    token_list.add_argument("--json", action="store_true", help="print a token a line")
    token_revoke = add(token, "revoke", "accounts.revoke_tokens", "revoke some of an account's tokens, or all")
    token_revoke.add_argument("name", metavar="NAME")
    token_revoke.add_argument("ids", nargs="*", type=_count, metavar="ID", help="as listed; default: all")

    audit = family("audit", "check and export the history")
    add(audit, "verify", "auditing.verify", "check that the history is whole").add_argument(
        "--checkpoint", action="append", default=[], metavar="FILE", help="one kept outside, to have grown from"
    )
    add(audit, "checkpoint", "auditing.checkpoint", "print a signed checkpoint of all that has happened, to keep")
    add(audit, "key", "auditing.key", "print the public key that checks checkpoints and bundles")
    export = add(audit, "export", "auditing.export", "print events, or calls with who authorised each")
    export.add_argument("table", choices=("events", "effects"))
    export.add_argument("--format", choices=("csv", "jsonl"), default="csv")
    for flag, value, about in (
        ("--since", "YYYY-MM-DD", "the first day, in UTC"),
        ("--until", "YYYY-MM-DD", "the last day, in UTC"),
        ("--person", "NAME", "who did it, or who authorised the call"),
        ("--action", "NAME", "only what concerns this action"),
        ("--workflow", "NAME", "only this workflow's runs"),
        ("--outcome", "OUTCOME", "such as request.rejected, call.done or run.failed"),
        ("--event", "KIND", "such as decision, or decision.approve"),
        ("--run", "ID", "only this run"),
    ):
        export.add_argument(flag, metavar=value, help=about)
    bundle = add(audit, "bundle", "evidence.bundle", "write the evidence of a run, a request or a period to a file")
    bundle.add_argument("of", nargs="?", metavar="RUN_OR_REQUEST", help="its id, the start of that, or a run's key")
    bundle.add_argument("--since", metavar="YYYY-MM-DD", help="a period's first day, in UTC")
    bundle.add_argument("--until", metavar="YYYY-MM-DD", help="its last")
    bundle.add_argument("--reveal", action="store_true", help="include sensitive values, which is recorded")
    bundle.add_argument("-o", "--output", metavar="FILE", help="or a folder; default: the current one")
    check = add(audit, "verify-bundle", "bundles.verify_bundle", "check an evidence bundle, with no server")
    check.add_argument("file", metavar="FILE", help="or the folder that it was unpacked to")
    check.add_argument("--key", help="the log's key, or a file that holds it; without it, anyone could have signed")

    add(family("keys", "look after the master key"), "rotate", "keys.rotate", "change it, while everything runs")

    memory = family("memory", "look after long-term memory")
    add(memory, "embed", "memory.embed", "fetch the embedding model, and give a vector to each entry that lacks one")

    privacy = family("privacy", "erase, and set retention periods and legal holds")
    erase = add(privacy, "erase", "privacy.erase", "preview an erasure, or carry out one that was previewed")
    erase.add_argument("--confirm", metavar="CODE", help="the code that the preview printed")
    hold = add(privacy, "hold", "privacy.hold", "place a legal hold")
    for command in (erase, hold):
        command.add_argument("what", metavar="LABEL_OR_ID", help="such as customer=acme, an id, or a run's key")
    lift = add(privacy, "lift", "privacy.lift", "lift a legal hold")
    lift.add_argument("hold", metavar="HOLD", help="its id")
    for command in (erase, hold, lift):
        command.add_argument("--reason", default="", required=command is not erase, help="kept in the history")
    retain = add(privacy, "retain", "privacy.retain", "set a workflow's periods, each in days or `none`")
    retain.add_argument("workflow", metavar="WORKFLOW")
    retain.add_argument("--keep", dest="keep_days", metavar="DAYS", help="erase runs after this")
    retain.add_argument("--transcripts", dest="transcript_days", metavar="DAYS", help="erase transcripts after this")
    retain.add_argument("--minimum", dest="minimum_days", metavar="DAYS", help="refuse to erase runs before this")
    retain.add_argument("--yes", action="store_true", help="even if something is already older, and so goes at once")
    add(privacy, "show", "privacy.show", "list the periods, the holds and any unfinished erasure")
    add(privacy, "catch-up", "privacy.catch_up", "finish erasures, and apply again those that a restore has undone")

    preflight = add(commands, "preflight", "preflight.preflight", "tell which live runs new code could not carry on")
    preflight.add_argument(
        "--workflows", action="extend", nargs="+", default=[], metavar="FILE_OR_MODULE", help="all of the new code"
    )
    preflight.add_argument("--json", action="store_true", help="print the report as one JSON object")

    trials = add(
        commands, "eval", "evaluating.evaluate", "run cases, with every action stubbed, and print the pass rate"
    )
    trials.add_argument("cases", nargs="+", metavar="FILE_OR_FOLDER")
    trials.add_argument(
        "--workflows", action="extend", nargs="+", default=[], metavar="FILE_OR_MODULE", help="the code to try"
    )
    trials.add_argument("--model", metavar="PROVIDER:MODEL", help="for every agent, in place of its own")
    trials.add_argument("--repeat", type=_count, default=1, metavar="N", help="run each case N times")
    trials.add_argument("--json", action="store_true", help="print the report as one JSON object")
    saved = add(commands, "save-case", "saving.save_case", "print a run as a case for `eval`, with its data decrypted")
    saved.add_argument("run", type=UUID, metavar="RUN", help="its id")
    saved.add_argument("--at", type=_count, default=1, metavar="SEQ", help="the event; default: the first")

    add(commands, "backup", "backups.backup", "write the database to a file, while everything runs").add_argument(
        "file", metavar="FILE"
    )
    restore = add(commands, "restore", "backups.restore", "replace the database with a backup, while stopped")
    restore.add_argument("file", metavar="FILE")
    restore.add_argument("--yes", action="store_true", help="without asking")
    doctor = add(commands, "doctor", "doctor.doctor", "check the set-up, and say what to change")
    doctor.add_argument("--json", action="store_true", help="print a finding a line")

    web = add(commands, "web", "serving.web", "run only the pages and the API")
    add(commands, "worker", "serving.worker", "run only a worker")
    add(commands, "scheduler", "serving.scheduler", "run only a scheduler")
    add(commands, "migrate", "serving.migrate", "bring the database up to date")
    add(commands, "check-workflows", "serving.check_workflows", "load AGENTFLOW_WORKFLOWS and report any mistake")
    for command in (demo, up, web):
        command.add_argument("--port", type=_port, default=DEFAULT_PORT, metavar="N", help="default: %(default)s")
        command.add_argument("--host", default="127.0.0.1", help="the address to listen on; default: %(default)s")

    # Steps of `up`, `demo` and `worker`. Without a help text, they are not listed.
    commands.add_parser("prepare").set_defaults(handler="serving.prepare")
    commands.add_parser("seed-demo").set_defaults(handler="seeding.seed")
    alone = commands.add_parser("advance-alone")
    alone.set_defaults(handler="serving.advance_alone")
    alone.add_argument("line", type=int)
    return parser
