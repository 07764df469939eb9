"""The command `agentflow doctor`."""

import json
import os
import re
import shutil
import sys
import textwrap
from argparse import Namespace
from collections import defaultdict
from dataclasses import asdict, replace

from agentflow.cli.commands.doctor.finding import Finding, Level
from agentflow.cli.commands.doctor.round import examine

_SECRET_NAME = re.compile("KEY|SECRET|PASSWORD|TOKEN|CREDENTIAL|WITNESS_URL")
_PASSWORD = re.compile(r"://[^/@:]*:(.+)@|password=(\S+)")
# A shorter one may be a word of the sentence, and hiding that would give it away.
_SHORTEST_SECRET = 12
_MARGIN = 21


def doctor(options: Namespace) -> int:
    # Before any wrong setting is set aside, and again once those of a running `up` are known.
    secrets, checks = _secrets(), defaultdict[Level, list[str]](list)
    for check, found in examine():
        secrets |= _secrets()
        finding = replace(found, message=_hidden(found.message, secrets))
        checks[finding.level].append(check)
        if options.json:
            print(json.dumps({"check": check, **asdict(finding)}), flush=True)
        elif finding.level != Level.SKIPPED:
            print(_row(check, finding), flush=True)
    if not options.json:
        print(f"\n{_summary(checks)}")
    return int(bool(checks[Level.PROBLEM]))


def _summary(checks: defaultdict[Level, list[str]]) -> str:
    problems, warnings, skipped = (checks[level] for level in (Level.PROBLEM, Level.WARNING, Level.SKIPPED))
    verdict = f"Problems that stop work: {len(problems)}." if problems else "Nothing stops work."
    return f"{verdict} Warnings: {len(warnings) or 'none'}." + (
        f" Not checked: {', '.join(skipped)}." if skipped else ""
    )


def _secrets() -> set[str]:
    """Our own sentences hold none, but an error that an author's code raised may."""
    found = {value.strip() for name, value in os.environ.items() if _SECRET_NAME.search(name)}
    found |= {"".join(groups) for value in os.environ.values() for groups in _PASSWORD.findall(value)}
    return {each for each in found if len(each) >= _SHORTEST_SECRET}


def _hidden(text: str, secrets: set[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "[hidden]")
    return text


def _row(check: str, finding: Finding) -> str:
    level = finding.level.upper() if finding.level in (Level.PROBLEM, Level.WARNING) else finding.level
    return textwrap.fill(
        f"{finding.message} {finding.remedy}",
        max(shutil.get_terminal_size().columns, 60) if sys.stdout.isatty() else sys.maxsize,
        initial_indent=f"{level:<8} {check}".ljust(_MARGIN),
        subsequent_indent=" " * _MARGIN,
        break_long_words=False,
        break_on_hyphens=False,
    )
