"""The arguments of the commands that put someone else's calls behind approvals."""

import argparse
import re

from agentflow.cli.arguments import values
from agentflow.cli.arguments.declaring import Commands, add


def add_outside(commands: Commands) -> None:
    ask = add(commands, "ask", "asking.ask", "show a command to reviewers, wait, and run exactly that command")
    ask.epilog = (
        "It exits with the command's own status, or else 120: rejected, withdrawn or lapsed; 121: expired; "
        "122: another try is running or in doubt; 125: it could not ask; "
        "126, 127: the command cannot be run. It needs AGENTFLOW_TOKEN, of an agent's account."
    )
    _add_terms(ask)
    ask.add_argument("--title", type=values.text, help="it is not encrypted; default: the program and the host")
    ask.add_argument("--action", default="command", metavar="NAME", help="by which rules know it; default: %(default)s")
    ask.add_argument("--key", type=values.text, help="such as a release: no command with this key ever runs again")
    ask.add_argument(
        "--report-within", type=values.span, default="1h", metavar="SPAN", help="if it runs longer, operators are told"
    )
    ask.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND")

    gateway = add(commands, "gateway", "gateway.gateway", "stand in front of an MCP server, and gate its tools")
    gateway.epilog = "Any other tool needs approval. It needs AGENTFLOW_TOKEN, of an agent's account."
    gateway.add_argument("--name", required=True, type=_name, help="rules know a tool as NAME.TOOL")
    _add_terms(gateway)
    for flag, dest, what in (("pass", "passing", "need no approval"), ("refuse", "refused", "are never called")):
        gateway.add_argument(
            f"--{flag}", dest=dest, action="extend", type=_names, default=[], metavar="TOOLS", help=f"those that {what}"
        )
    gateway.add_argument("--editable", action="store_true", help="let reviewers edit the arguments")
    gateway.add_argument(
        "--hold",
        type=values.span,
        default="45s",
        metavar="SPAN",
        help="until a waiting call gets a handle",
    )
    gateway.add_argument("--call-timeout", type=values.span, default="10m", metavar="SPAN", help="default: %(default)s")
    gateway.add_argument("--port", type=values.port, help="serve HTTP at /mcp, in place of standard input and output")
    gateway.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    gateway.add_argument("upstream", nargs=argparse.REMAINDER, metavar="-- COMMAND_OR_URL")


def _add_terms(command: argparse.ArgumentParser) -> None:
    command.add_argument("--reviewers", required=True, action="extend", type=_names, metavar="GROUP")
    command.add_argument("--quorum", type=values.count, default=1, metavar="N", help="how many people must approve")
    command.add_argument("--timeout", type=values.span, default="1d", metavar="SPAN", help="default: %(default)s")
    command.add_argument("--requested-by", type=values.text, metavar="PERSON", help="who therefore cannot approve")
    command.add_argument("--label", dest="labels", action="append", default=[], metavar="NAME=VALUE")
    command.add_argument("--by-rule", action="store_true", help="let an admin's rule approve")


def _names(written: str) -> list[str]:
    return [values.text(each).strip() for each in written.split(",")]


def _name(written: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,39}", written):
        raise argparse.ArgumentTypeError(f"{written!r} is not a name of up to 40 letters, digits, '_' and '-'")
    return written
