"""What a worker does with the messages in its queue."""

from types import SimpleNamespace

import pytest
from kombu import Message

from agentflow.engine.worker.hearing import Ear


@pytest.mark.parametrize(
    ("body", "content_type"),
    [(b"[[", "application/json"), (b"7", "application/json"), (b"N.", "application/x-python-serialize")],
)
def test_a_message_that_cannot_be_read_is_taken_once_and_ignored(body, content_type, caplog):
    taken, rung = [], []
    channel = SimpleNamespace(no_ack_consumers=None, basic_ack=lambda tag, multiple: taken.append(tag))
    message = Message(body, "tag", content_type, "utf-8", accept={"application/json"}, channel=channel)

    Ear()._at_once(SimpleNamespace(run=lambda *given: rung.append(given)))(message)

    assert (taken, rung) == (["tag"], []) and "not one of ours" in caplog.text
