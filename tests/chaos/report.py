"""What a chaos run found, in words and as an exit code."""

from collections import Counter
from dataclasses import dataclass

_EXAMPLES = 5


@dataclass(frozen=True)
class Report:
    planned: Counter
    landed: Counter
    pressure: dict[str, int]
    """What the faults forced the engine to deal with. If any is 0, the run proves nothing."""
    work: dict[str, int]
    broken: dict[str, list[str]]

    @property
    def failures(self):
        missed = self.planned - self.landed
        return [
            *(f"{len(cases)} {name}: {', '.join(cases[:_EXAMPLES])}" for name, cases in self.broken.items() if cases),
            *(f"{count} of “{name}” found no work in flight. Ask for more runs." for name, count in missed.items()),
            *(f"No {name}, so this run proves nothing." for name, count in self.pressure.items() if not count),
        ]

    @property
    def exit_code(self):
        return 1 if self.failures else 0

    def __str__(self):
        sections = {
            "Work": self.work,
            "Faults": {**{name: self.landed[name] for name in sorted(self.planned)}, "in all": self.landed.total()},
            "What they caused": self.pressure,
            "Verdict": {name: len(cases) for name, cases in self.broken.items()},
        }
        lines = []
        for title, counts in sections.items():
            lines += ["", title, *(f"{count:8,}  {name}" for name, count in counts.items())]
        return "\n".join([*lines, "", *([f"FAILED: {failure}" for failure in self.failures] or ["PASSED"])])
