"""The web application on a real socket, in this process, so that it knows the workflows that a test defines."""

import asyncio
import socket
import threading

import uvicorn

from tests.support.waiting import until


class Web:
    def __init__(self):
        self.port, self.before = 0, lambda scope: None
        self.loses_reply = lambda scope: False

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def start(self):
        from agentflow.live.holding import Holding
        from agentflow.site import asgi
        from agentflow.site.web import gate, protocols

        self._holding = Holding(asgi.Handler())
        application = gate.Gate(protocols.Protocols(self._holding))

        async def answer(scope, receive, send):
            self.before(scope)
            if not self.loses_reply(scope):
                return await application(scope, receive, send)
            await application(scope, receive, lambda message: asyncio.sleep(0))
            await send({"type": "http.response.start", "status": 502, "headers": []})
            return await send({"type": "http.response.body", "body": b""})

        listener = socket.create_server(("127.0.0.1", self.port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = listener.getsockname()[1]
        options = {"lifespan": "off", "ws": "none", "log_config": None, "timeout_graceful_shutdown": 2}
        self._server = uvicorn.Server(uvicorn.Config(answer, interface="asgi3", **options))

        async def serve():
            self._loop = asyncio.get_running_loop()
            await self._server.serve([listener])

        self._thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
        self._thread.start()
        until(lambda: self._server.started, "the web server")
        return self

    def stop(self):
        self._server.should_exit = True
        self._loop.call_soon_threadsafe(self._holding.listener.close)
        self._thread.join(30)
