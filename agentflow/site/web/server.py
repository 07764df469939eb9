"""The web server, which stops without cutting off a request that has reached it."""

import asyncio
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import uvicorn

from agentflow.live.holding import Message, Receive, Send
from agentflow.site import asgi

FINISH_SECONDS = 25
"""Under the 30 s that Kubernetes allows by default."""
_LINGER_SECONDS = 1
_TICK_SECONDS = 0.02
# Longer than proxies keep an idle connection, so that it is never closed just as they send a request on it.
_KEEP_ALIVE_SECONDS = 75


class Server(uvicorn.Server):
    def __init__(self) -> None:
        config = uvicorn.Config(
            self._answer,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=FINISH_SECONDS,
            server_header=False,
            # It would believe any process on this machine. The application believes only whom it is told to.
            proxy_headers=False,
        )
        super().__init__(config)

    async def _answer(self, scope: Message, receive: Receive, send: Send) -> None:
        async def send_or_take_leave(message: Message) -> None:
            if self.should_exit and message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"connection", b"close")]
            await send(message)

        await asgi.application(scope, receive, send_or_take_leave)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Uvicorn would raise the signal again at the end, and so skip `atexit` and exit as if it had been killed."""
        with ExitStack() as handlers:
            for number in (signal.SIGINT, signal.SIGTERM):
                handlers.callback(signal.signal, number, signal.signal(number, self.handle_exit))
            yield

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for listener in sockets or []:
            await self._stop_listening(listener)
        asgi.holding.listener.close()
        # Uvicorn hangs up on a connection without a request at once, though one may be on its way.
        end = time.monotonic() + _LINGER_SECONDS
        while self.server_state.connections and time.monotonic() < end and not self.force_exit:
            await asyncio.sleep(_TICK_SECONDS)
        await super().shutdown(sockets)

    async def _stop_listening(self, listener: socket.socket) -> None:
        """Closing resets the connections that the kernel has accepted for us, so they are taken first."""
        loop, accepted = asyncio.get_running_loop(), []
        loop.remove_reader(listener)
        # asyncio drops those that it has taken but not yet set up.
        await asyncio.sleep(_TICK_SECONDS)
        with suppress(OSError):
            while True:
                accepted.append(listener.accept()[0])
        for server in self.servers:
            server.close()
        for connection in accepted:
            await loop.connect_accepted_socket(self._protocol, connection)

    def _protocol(self) -> asyncio.Protocol:
        state = {"config": self.config, "server_state": self.server_state, "app_state": self.lifespan.state}
        return self.config.http_protocol_class(**state)
