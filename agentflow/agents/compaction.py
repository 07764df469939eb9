"""Choosing the messages that fit a budget of tokens. A reply and its results stay or go together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from agentflow.agents import transcript, views
from agentflow.agents.transcript import Message

_SHORTEST = 16


@dataclass(frozen=True)
class Layout:
    pinned: list[int]
    first: int
    longest: int


def longest_in(budget: int) -> int:
    """The tokens of one result."""
    return budget // 8


def lay_out(
    messages: Mapping[int, Message], pinned: Sequence[int], latest: int | None, first: int, budget: int, fixed: int
) -> Layout | None:
    """`pinned` are always shown, first. So is `latest`, once the window has passed it. None if not even those fit."""
    turns = _turns({ordinal: each for ordinal, each in messages.items() if ordinal >= first and ordinal not in pinned})
    starts = [first, *(turn[0] for turn in turns[1:]), max(messages, default=first) + 1]

    def kept(index: int) -> list[int]:
        return [*pinned, *([latest] if latest and latest < starts[index] else [])]

    def size(ordinals: Sequence[int], longest: int) -> int:
        return sum(views.tokens_of(views.as_shown(each, messages[each], longest)) for each in ordinals)

    room, longest = budget - fixed, longest_in(budget)
    sizes = [size(turn, longest) for turn in turns]
    index, left = 0, sum(sizes)
    if size(kept(0), longest) + left > room:
        # Down to half, so that the window then stands still for a while, and a summary is seldom needed.
        while index < len(turns) - 1 and size(kept(index), longest) + left > room // 2:
            index, left = index + 1, left - sizes[index]
    for at in (index, len(starts) - 1):
        ordinals, shortened = [*kept(at), *(each for turn in turns[at:] for each in turn)], longest
        while (is_over := size(ordinals, shortened) > room) and shortened > _SHORTEST:
            shortened //= 2
        if not is_over:
            return Layout(kept(at), starts[at], shortened)
    return None


def _turns(messages: Mapping[int, Message]) -> list[list[int]]:
    turns: list[list[int]] = []
    for ordinal, message in messages.items():
        if message["role"] == "tool" and turns:
            turns[-1].append(ordinal)
        elif message["role"] in transcript.SPOKEN:
            turns.append([ordinal])
    return turns
