"""The arguments of the commands that start, show and steer runs."""

import argparse

from agentflow.cli.arguments import values
from agentflow.cli.arguments.declaring import Commands, add, add_json, add_paging, add_search, family

STATUSES = ("ready", "running", "waiting", "paused", "failed", "completed", "cancelled")
_RUN = "its id, the start of that, or its key"


def add_start(commands: Commands) -> None:
    start = add(commands, "start", "starting.start", "start a run, or one for each file")
    start.add_argument("workflow", metavar="WORKFLOW")
    start.add_argument("files", nargs="*", metavar="FILE", help="fills the state's one File field")
    start.add_argument("--input", default="{}", metavar="JSON", help="the state's fields; - for standard input")
    start.add_argument("--key", help="such as a ticket number: starting again with it gives the same run")
    start.add_argument("--requested-by", metavar="NAME", help="who asked for it, and so may not approve it")
    start.add_argument("--label", action="append", default=[], metavar="NAME=VALUE", help="such as customer=acme")
    start.add_argument("--wait", action="store_true", help="until each run waits or ends")
    start.add_argument("--json", action="store_true", help="print a run a line, in order")


def add_runs(commands: Commands) -> None:
    runs = family(commands, "runs", "list, show and steer runs")
    listing = add(runs, "list", "runs.list_runs", "list runs, newest first")
    listing.add_argument("--status", action="extend", nargs="+", type=values.word, choices=STATUSES)
    listing.add_argument("--key", type=values.text)
    listing.add_argument("--started-by", type=values.text, metavar="NAME", help="an account, or schedule:NAME")
    listing.add_argument("--parent", type=values.text, metavar="RUN", help="only this run's children")
    _add_filters(listing)
    add_paging(listing)

    show = add(runs, "show", "runs.show", "show a run, with its state and its latest events")
    show.add_argument("run", metavar="RUN", help=_RUN)
    show.add_argument("--events", type=values.count, default=10, metavar="N", help="default: %(default)s")
    steering = [
        add(runs, "pause", "runs.pause", "pause runs; one that is running pauses at its next commit"),
        add(runs, "resume", "runs.resume", "resume paused runs"),
        add(runs, "cancel", "runs.cancel", "cancel runs, and withdraw their approvals"),
    ]
    for command in steering:
        command.add_argument("runs", nargs="+", metavar="RUN", help=_RUN)
    retry = add(runs, "retry", "runs.retry", "enter failed runs again at their step")
    retry.add_argument("runs", nargs="*", metavar="RUN", help=_RUN)
    retry.add_argument("--all", action="store_true", help="every failed run that matches the filters")
    _add_filters(retry)
    signal = add(runs, "signal", "runs.signal", "send a signal to a run")
    signal.add_argument("run", metavar="RUN", help=_RUN)
    signal.add_argument("name", metavar="NAME")
    signal.add_argument("payload", nargs="?", metavar="JSON", help="or - for standard input; default: null")
    for command in (listing, show, *steering, retry, signal):
        command.add_argument("--workflow", type=values.text, metavar="NAME", help="only among this workflow's runs")
        add_json(command, "a run")


def _add_filters(command: argparse.ArgumentParser) -> None:
    command.add_argument("--cause", type=values.text, help="why they failed, such as error or timeout")
    command.add_argument("--label", action="append", default=[], metavar="NAME=VALUE", help="such as customer=acme")
    add_search(command)
