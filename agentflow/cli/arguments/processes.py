"""The arguments of the commands that run agentflow, and that look after an installation."""

import argparse

from agentflow.cli.arguments import values
from agentflow.cli.arguments.declaring import Commands, add, add_json
from agentflow.site.configuration.environment import DEFAULT_PORT


def add_together(commands: Commands) -> None:
    demo = add(commands, "demo", "demo.demo", "run everything, with the examples, sample accounts and sample work")
    up = add(commands, "up", "up.up", "run everything: the database, Redis, the pages, a worker and a scheduler")
    for command in (demo, up):
        command.add_argument(
            "--workflows", action="extend", nargs="+", default=[], metavar="FILE_OR_MODULE", help="workflows to load"
        )
        _add_address(command)
    up.add_argument("--reload", action="store_true", help="load the workflows again when their code is edited")


def add_upkeep(commands: Commands) -> None:
    add(commands, "backup", "backups.backup", "write the database to a file, while everything runs").add_argument(
        "file", metavar="FILE"
    )
    restore = add(commands, "restore", "backups.restore", "replace the database with a backup, while stopped")
    restore.add_argument("file", metavar="FILE")
    restore.add_argument("--yes", action="store_true", help="without asking")
    doctor = add(commands, "doctor", "doctor.doctor", "check the set-up, and say what to change")
    add_json(doctor, "a finding")


def add_apart(commands: Commands) -> None:
    web = add(commands, "web", "serving.web", "run only the pages and the API")
    _add_address(web)
    worker = add(commands, "worker", "serving.worker", "run only a worker")
    scheduler = add(commands, "scheduler", "serving.scheduler", "run only a scheduler")
    for command in (web, worker, scheduler):
        command.add_argument("--pulse", type=int, help=argparse.SUPPRESS)
    add(commands, "migrate", "serving.migrate", "bring the database up to date")
    check = add(
        commands, "check-workflows", "serving.check_workflows", "load AGENTFLOW_WORKFLOWS and report any mistake"
    )
    check.add_argument("--list-folders", help=argparse.SUPPRESS)

    # Steps of `up`, `demo` and `worker`. Without a help text, they are not listed.
    commands.add_parser("prepare").set_defaults(handler="serving.prepare")
    commands.add_parser("seed-demo").set_defaults(handler="seeding.seed")
    alone = commands.add_parser("advance-alone")
    alone.set_defaults(handler="serving.advance_alone")
    alone.add_argument("line", type=int)


def _add_address(command: argparse.ArgumentParser) -> None:
    command.add_argument("--port", type=values.port, default=DEFAULT_PORT, metavar="N", help="default: %(default)s")
    command.add_argument("--host", default="127.0.0.1", help="the address to listen on; default: %(default)s")
