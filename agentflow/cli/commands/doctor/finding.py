"""What a check has found."""

from dataclasses import dataclass
from enum import StrEnum


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"
    """It stops work, and nothing else does."""
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Finding:
    level: Level
    message: str
    remedy: str = ""


def ok(message: str) -> Finding:
    return Finding(Level.OK, message)


def warning(message: str, remedy: str = "") -> Finding:
    return Finding(Level.WARNING, message, remedy)


def problem(message: str, remedy: str = "") -> Finding:
    return Finding(Level.PROBLEM, message, remedy)


def skipped(why: str) -> Finding:
    return Finding(Level.SKIPPED, why)
