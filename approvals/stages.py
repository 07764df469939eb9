"""Who must approve, in what order. A stage is `{"reviewers": groups, "quorum": people}`, and may say `why`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Stage = Mapping[str, Any]


def of(request: Mapping[str, Any]) -> list[Stage]:
    return list(request.get("stages") or [{"reviewers": request["reviewers"], "quorum": request["quorum"]}])


def tightened(asked: Sequence[Stage], required: Iterable[Stage]) -> list[Stage]:
    """The stages that were asked for, with what else is required. A stage that already does the job is not doubled."""
    stages, spoken_for = list(asked), set[int]()
    for need in required:
        for index, stage in enumerate(stages):
            have, wanted = set(stage["reviewers"]), set(need["reviewers"])
            # Rules each state a minimum, in no order. An action's stages are a sequence, and each needs its own people.
            if have <= wanted and ("rule" in need or index not in spoken_for):
                stages[index] = {**stage, "quorum": max(stage["quorum"], need["quorum"]), "why": need["why"]}
                break
            if wanted < have and "rule" in need and "rule" in stage:
                stages[index] = {**need, "quorum": max(stage["quorum"], need["quorum"])}
                break
        else:
            index = len(stages)
            stages.append(need)
        spoken_for.add(index)
    return stages


def first_open(stages: Sequence[Stage], approved_at: Iterable[int]) -> int | None:
    """The index of the first stage that lacks approvals, given the stage at which each approval counts."""
    counted = list(approved_at)
    return next((index for index, stage in enumerate(stages) if counted.count(index) < stage["quorum"]), None)
