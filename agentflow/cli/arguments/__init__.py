"""Every command and its arguments. Nothing here imports Django or a command, so that `--help` is instant."""

import argparse

from agentflow.cli.arguments import access, authoring, obligations, outside, processes, records, runs, schedules, switch

_AS_LISTED = (
    processes.add_together,
    authoring.add_beginnings,
    runs.add_start,
    runs.add_runs,
    obligations.add_obligations,
    outside.add_outside,
    schedules.add_schedules,
    switch.add_switch,
    access.add_user,
    access.add_rules,
    access.add_credential,
    access.add_token,
    records.add_audit,
    records.add_keys,
    records.add_memory,
    records.add_privacy,
    authoring.add_preflight,
    authoring.add_cases,
    processes.add_upkeep,
    processes.add_apart,
)


def parser() -> argparse.ArgumentParser:
    whole = argparse.ArgumentParser(
        prog="agentflow",
        description="Durable workflows for AI agents, with human approval and an audit trail.",
        epilog="New here? Run `agentflow demo`.",
    )
    commands = whole.add_subparsers(metavar="COMMAND", required=True)
    for add_to in _AS_LISTED:
        add_to(commands)
    return whole
