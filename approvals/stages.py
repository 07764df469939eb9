"""Who must approve, in what order. A stage is `{"reviewers": groups, "quorum": people}`, and may say `why`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Stage = Mapping[str, Any]


def of(request: Mapping[str, Any]) -> list[Stage]:
    return list(request.get("stages") or [{"reviewers": request["reviewers"], "quorum": request["quorum"]}])


def tightened(asked: Sequence[Stage], required: Iterable[Stage]) -> list[Stage]:
    """The stages that were asked for, with what else is required. A stage that already does the job is not doubled."""
    stages = list(asked)
    for need in required:
        covering = (index for index, stage in enumerate(stages) if set(stage["reviewers"]) <= set(need["reviewers"]))
        if (index := next(covering, None)) is None:
            stages.append(need)
        else:
            stages[index] = {
                **stages[index],
                "quorum": max(stages[index]["quorum"], need["quorum"]),
                "why": need["why"],
            }
    return stages


def first_open(stages: Sequence[Stage], approved_at: Iterable[int]) -> int | None:
    """The index of the first stage that lacks approvals, given the stage at which each approval counts."""
    counted = list(approved_at)
    return next((index for index, stage in enumerate(stages) if counted.count(index) < stage["quorum"]), None)
