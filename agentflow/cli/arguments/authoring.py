"""The arguments of the commands that try new code."""

from uuid import UUID

from agentflow.cli.arguments import values
from agentflow.cli.arguments.declaring import Commands, add


def add_beginnings(commands: Commands) -> None:
    init = add(commands, "init", "starter.init", "write a small project, with a workflow and its tests")
    init.add_argument("folder", metavar="DIR")
    graph = add(commands, "graph", "graph.graph", "print a workflow's steps as Mermaid, or as SVG")
    graph.add_argument("workflow", metavar="WORKFLOW")
    graph.add_argument("--svg", action="store_true", help="as SVG")
    graph.add_argument(
        "--workflows", action="extend", nargs="+", default=[], metavar="FILE_OR_MODULE", help="the code that defines it"
    )


def add_preflight(commands: Commands) -> None:
    preflight = add(commands, "preflight", "preflight.preflight", "tell which live runs new code could not carry on")
    preflight.add_argument(
        "--workflows", action="extend", nargs="+", default=[], metavar="FILE_OR_MODULE", help="all of the new code"
    )
    preflight.add_argument("--json", action="store_true", help="print the report as one JSON object")


def add_cases(commands: Commands) -> None:
    trials = add(
        commands, "eval", "evaluating.evaluate", "run cases, with every action stubbed, and print the pass rate"
    )
    trials.add_argument("cases", nargs="+", metavar="FILE_OR_FOLDER")
    trials.add_argument(
        "--workflows", action="extend", nargs="+", default=[], metavar="FILE_OR_MODULE", help="the code to try"
    )
    trials.add_argument("--model", metavar="PROVIDER:MODEL", help="for every agent, in place of its own")
    trials.add_argument("--repeat", type=values.count, default=1, metavar="N", help="run each case N times")
    trials.add_argument("--json", action="store_true", help="print the report as one JSON object")
    saved = add(commands, "save-case", "saving.save_case", "print a run as a case for `eval`, with its data decrypted")
    saved.add_argument("run", type=UUID, metavar="RUN", help="its id")
    saved.add_argument("--at", type=values.count, default=1, metavar="SEQ", help="the event; default: the first")
