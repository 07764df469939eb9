"""A loopback relay in front of the suite's Redis, which can fail in the ways that a network does."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Relay:
    def __init__(self, redis_url):
        address = urlsplit(redis_url)
        self._target = address.hostname, address.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = redis_url.replace(f":{address.port}/", f":{self._listener.getsockname()[1]}/")
        self._sockets = set()
        self._is_down, self._losing = False, None
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.go_down()
        _hang_up(self._listener)

    def go_down(self):
        self._is_down = True
        _hang_up(*self._sockets.copy())

    def go_silent(self, at=b""):
        """A connection that sends these bytes stays open, and never carries anything again."""
        self._losing = at

    def mend(self):
        """For new connections."""
        self._is_down, self._losing = False, None

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self._is_down:
                    client.close()
                    continue
                server, lost = socket.create_connection(self._target), threading.Event()
                self._sockets |= {client, server}
                for source, sink in ((client, server), (server, client)):
                    threading.Thread(target=self._carry, args=(source, sink, lost), daemon=True).start()

    def _carry(self, source, sink, lost):
        with suppress(OSError):
            # Here, since the other direction may have hung up already, which must not end the accepting.
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                if (losing := self._losing) is not None and losing in data:
                    lost.set()
                if not lost.is_set():
                    sink.sendall(data)
        _hang_up(source, sink)
        self._sockets -= {source, sink}


def _hang_up(*sockets):
    for each in sockets:
        with suppress(OSError), each:
            each.shutdown(socket.SHUT_RDWR)
