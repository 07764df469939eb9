"""Bytes that are nearly right, which reach further into a parser than random ones."""

from hypothesis import strategies as st

_TELLING = [b"\n", b"\r", b"\0", b'"', b"\\", b"[", b"{", b"+", b"-", b"9" * 30, b"\xff" * 4, b"\\ud800", b"null"]


@st.composite
def garbled(draw, content):
    """With up to three short stretches replaced, removed or added."""
    for _ in range(draw(st.integers(1, 3))):
        at, put = draw(st.integers(0, len(content))), draw(st.binary(max_size=4) | st.sampled_from(_TELLING))
        content = content[:at] + put + content[at + draw(st.sampled_from([len(put), 0, 1, 9])) :]
    return content
