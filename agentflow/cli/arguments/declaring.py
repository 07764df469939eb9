"""Declaring a command, or a family of them."""

import argparse
from typing import TypeAlias

from agentflow.cli.arguments import values

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def add(group: Commands, name: str, handler: str, summary: str) -> argparse.ArgumentParser:
    """`handler` is a module of `agentflow.cli.commands` and its function, as in "accounts.add_user"."""
    command = group.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
    command.set_defaults(handler=handler)
    return command


def family(commands: Commands, name: str, summary: str) -> Commands:
    return commands.add_parser(name, help=summary).add_subparsers(metavar="COMMAND", required=True)


def add_json(command: argparse.ArgumentParser, what: str) -> None:
    command.add_argument("--json", action="store_true", help=f"print {what} a line")


def add_paging(command: argparse.ArgumentParser) -> None:
    command.add_argument("--limit", type=values.count, default=50, metavar="N", help="default: %(default)s")
    command.add_argument("--after", type=values.text, metavar="ID", help="the last one of the page before")


def add_search(command: argparse.ArgumentParser) -> None:
    command.add_argument("--search", type=values.text, metavar="WORDS", help="in the title")
    command.add_argument("--since", type=values.since, metavar="WHEN", help="such as 12h, 7d or 2030-01-31, in UTC")
