"""The arguments of the commands for what is kept: the history, its keys, memory and erasure."""

from agentflow.cli.arguments.declaring import Commands, add, family


def add_audit(commands: Commands) -> None:
    audit = family(commands, "audit", "check and export the history")
    add(audit, "verify", "auditing.verify", "check that the history is whole").add_argument(
        "--checkpoint", action="append", default=[], metavar="FILE", help="one kept outside, to have grown from"
    )
    add(audit, "checkpoint", "auditing.checkpoint", "print a signed checkpoint of all that has happened, to keep")
    add(audit, "key", "auditing.key", "print the public key that checks checkpoints and bundles")
    export = add(audit, "export", "auditing.export", "print events, or calls with who authorised each")
    export.add_argument("table", choices=("events", "effects", "outside"))
    export.add_argument("--format", choices=("csv", "jsonl"), default="csv")
    for flag, value, about in (
        ("--since", "YYYY-MM-DD", "the first day, in UTC"),
        ("--until", "YYYY-MM-DD", "the last day, in UTC"),
        ("--person", "NAME", "who did it, or who authorised the call"),
        ("--action", "NAME", "only what concerns this action"),
        ("--workflow", "NAME", "only this workflow's runs"),
        ("--outcome", "OUTCOME", "such as request.rejected, call.done or run.failed"),
        ("--event", "KIND", "such as decision, or decision.approve"),
        ("--run", "RUN", "a run or a request: its id, its key, or words of its title"),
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


def add_keys(commands: Commands) -> None:
    add(
        family(commands, "keys", "look after the master key"),
        "rotate",
        "keys.rotate",
        "change it, while everything runs",
    )


def add_memory(commands: Commands) -> None:
    memory = family(commands, "memory", "look after long-term memory")
    add(memory, "embed", "memory.embed", "fetch the embedding model, and give a vector to each entry that lacks one")


def add_privacy(commands: Commands) -> None:
    privacy = family(commands, "privacy", "erase, and set retention periods and legal holds")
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
    retain.add_argument("--transcripts", dest="transcript_days", metavar="DAYS", help="erase context after this")
    retain.add_argument("--minimum", dest="minimum_days", metavar="DAYS", help="refuse to erase runs before this")
    retain.add_argument("--yes", action="store_true", help="even if something is already older, and so goes at once")
    add(privacy, "show", "privacy.show", "list the periods, the holds and any unfinished erasure")
    add(privacy, "catch-up", "privacy.catch_up", "finish erasures, and apply again those that a restore has undone")
