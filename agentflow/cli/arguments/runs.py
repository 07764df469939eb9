"""The arguments of the commands that start, show and steer runs."""

from agentflow.cli.arguments.declaring import Commands, add


def add_start(commands: Commands) -> None:
    start = add(commands, "start", "starting.start", "start a run, or one for each file")
    start.add_argument("workflow", metavar="WORKFLOW")
    start.add_argument("files", nargs="*", metavar="FILE", help="fills the state's one File field")
    start.add_argument("--input", default="{}", metavar="JSON", help="the state's fields, as a JSON object")
    start.add_argument("--key", help="such as a ticket number: starting again with it gives the same run")
    start.add_argument("--requested-by", metavar="NAME", help="who asked for it, and so may not approve it")
    start.add_argument("--label", action="append", default=[], metavar="NAME=VALUE", help="such as customer=acme")
    start.add_argument("--wait", action="store_true", help="until each run waits or ends")
    start.add_argument("--json", action="store_true", help="print a run a line, in order")
