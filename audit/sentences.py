"""What each kind of event says to a person. The apps that append events register their sentences here."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from audit.models import Event

Tone = Literal["plain", "good", "waiting", "bad"]


@dataclass(frozen=True)
class Sentence:
    label: str
    template: str
    """Filled from the header alone, so that it shows no payload and outlives erasure."""
    tone: Tone = "plain"


_sentences: dict[str, Sentence] = {}


def register(sentences: Mapping[str, Sentence]) -> None:
    _sentences.update(sentences)


def labels() -> dict[str, str]:
    return {kind: sentence.label for kind, sentence in _sentences.items()}


def say(event: Event) -> str:
    sentence = _sentences.get(event.kind)
    return sentence.template.format(actor=event.actor, step=event.step, about=event.about) if sentence else event.kind


def tone(event: Event) -> Tone:
    return _sentences[event.kind].tone if event.kind in _sentences else "plain"
