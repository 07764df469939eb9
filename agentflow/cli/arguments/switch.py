"""The arguments of the commands for the stop switch."""

from agentflow.cli.arguments import values
from agentflow.cli.arguments.declaring import Commands, add, add_json, family


def add_switch(commands: Commands) -> None:
    group = family(commands, "switch", "stop calls, and let them start again")
    on = add(group, "on", "switch.turn_on", "start no more calls; nothing is lost")
    off = add(group, "off", "switch.turn_off", "lift one stop, and leave the others")
    for command in (on, off):
        covers = command.add_mutually_exclusive_group(required=True)
        covers.add_argument("--everything", action="store_true", help="the stop for every call")
        covers.add_argument(
            "--workflow", type=values.text, metavar="NAME", help="with its child runs and its rollbacks"
        )
        covers.add_argument("--action", type=values.text, metavar="NAME", help="in every workflow")
        add_json(command, "the stop on")
    on.add_argument("--reason", default="", metavar="TEXT", help="kept in the history for good: name no customer")
    add_json(add(group, "list", "switch.list_stops", "list the stops that are on, oldest first"), "a stop")
