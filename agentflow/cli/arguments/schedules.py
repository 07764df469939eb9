"""The arguments of the commands for schedules."""

import argparse

from agentflow.cli.arguments import values
from agentflow.cli.arguments.declaring import Commands, add, add_json, family


def add_schedules(commands: Commands) -> None:
    group = family(commands, "schedules", "start runs at set times")
    add_json(add(group, "list", "schedules.list_schedules", "list schedules, with any trouble"), "a schedule")
    show = add(group, "show", "schedules.show", "show a schedule, with its next times")
    make = add(group, "add", "schedules.add", "make a schedule")
    change = add(group, "change", "schedules.change", "replace what is given, and move to the newest version")
    controls = []
    for verb, summary in (
        ("pause", "start no runs until it is resumed"),
        ("resume", "go on from now"),
        ("dismiss", "clear the trouble of times that were missed or skipped"),
    ):
        controls.append(add(group, verb, "schedules.control", summary))
        controls[-1].set_defaults(verb=verb)
    run = add(group, "run", "schedules.run", "start a run now")
    remove = add(group, "remove", "schedules.remove", "remove a schedule, and destroy its input")
    for command in (show, make, change, *controls, run, remove):
        command.add_argument("name", metavar="NAME")
    for command in (show, make, change, *controls):
        add_json(command, "the schedule on")

    make.add_argument("workflow", metavar="WORKFLOW")
    for command in (make, change):
        command.add_argument("--cron", required=command is make, metavar="TIMES", help="such as '30 9 * * mon-fri'")
        command.add_argument("--zone", help="such as Europe/Berlin; at first, UTC")
        command.add_argument("--input", metavar="JSON", help="the state's fields; - for standard input")
        command.add_argument("--label", action="extend", nargs="*", metavar="NAME=VALUE", help="for each run")
        for flag, name, about in (
            ("--overlap", "overlaps", "start a run while an earlier one is unfinished; at first, no"),
            ("--catch-up", "catches_up", "after an outage, start the latest time that was missed; at first, yes"),
        ):
            command.add_argument(flag, action=argparse.BooleanOptionalAction, dest=name, help=about)
    run.add_argument(
        "--for", type=values.moment, dest="moment", metavar="TIME", help="a time that was missed, in its zone"
    )
    add_json(run, "the run on")
