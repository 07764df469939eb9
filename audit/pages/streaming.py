"""Downloads of any size, sent as they are made."""

from collections.abc import AsyncIterator, Iterable, Iterator

from asgiref.sync import sync_to_async
from django.db import connection
from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

_PIECE_BYTES = 128 * 1024


class Download(StreamingHttpResponse):
    """Under ASGI, Django would read a plain iterator to its end before it sent a byte.

    The connection goes back to the pool while the reader is waited for, so `parts` reads in pages, in no transaction.
    """

    def __init__(self, parts: Iterable[bytes], name: str, content_type: str) -> None:
        headers = {"Content-Disposition": content_disposition_header(True, name) or "", "X-Accel-Buffering": "no"}
        super().__init__(parts, content_type=content_type, headers=headers)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        parts = iter(self)
        while piece := await sync_to_async(_next_piece)(parts):
            yield piece


def _next_piece(parts: Iterator[bytes]) -> bytes:
    piece = bytearray()
    try:
        while len(piece) < _PIECE_BYTES and (part := next(parts, None)) is not None:
            piece += part
    finally:
        connection.close()
    return bytes(piece)
