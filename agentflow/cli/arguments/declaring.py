"""Declaring a command, or a family of them."""

import argparse
from typing import TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def add(group: Commands, name: str, handler: str, summary: str) -> argparse.ArgumentParser:
    """`handler` is a module of `agentflow.cli` and its function, as in "accounts.add_user"."""
    command = group.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
    command.set_defaults(handler=handler)
    return command


def family(commands: Commands, name: str, summary: str) -> Commands:
    return commands.add_parser(name, help=summary).add_subparsers(metavar="COMMAND", required=True)
