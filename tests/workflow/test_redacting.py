import base64
import json
import logging
from unittest import mock
from urllib.parse import quote

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from agentflow.workflow import redacting

# With the surrogates that stand for a variable's bytes where they are not UTF-8.
PIECES = st.sampled_from(["://", ":", "@", "Bearer ", '{"key": "', '"}', "[", "\n", "\\", "\udcff"]) | st.text(
    max_size=9
)
SECRETS = st.lists(PIECES, min_size=1, max_size=8).map(lambda pieces: "".join(pieces).ljust(redacting.SHORTEST, "7"))


@pytest.fixture(autouse=True)
def _logs_are_left_alone():
    make = logging.getLogRecordFactory()
    yield
    logging.setLogRecordFactory(make)


@settings(max_examples=30)
@given(SECRETS, st.text(max_size=3), st.text(max_size=3))
@example("\udcffsample-key", "", "")
@example("sample\udcff-key", "", "")
def test_any_credential_is_hidden_in_text_and_in_bytes(secret, before, after):
    raw = secret.encode(errors="surrogateescape")
    with mock.patch.multiple(redacting, _held=set(), _forms=set(), _patterns=None):
        redacting.watch_for(secret)
        for written in (
            secret,
            json.dumps(secret)[1:-1],
            quote(secret, errors="replace"),
            raw.hex(),
            base64.b64encode(raw).decode(),
        ):
            hidden = redacting.from_text(before + written + after)
            assert written not in hidden and "[credential]" in hidden
        assert raw not in redacting.from_value(before.encode() + raw + after.encode())
        assert redacting.is_in(raw) and not redacting.is_in(b"Nothing to see.")
