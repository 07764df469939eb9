"""Plays `up`'s caller and each of its children, so that `up` can be tested apart from the app.

STAND_IN_FAILS or STAND_IN_HANGS names a part that goes wrong, and STAND_IN_FREEZES one that the test will freeze.
"""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import TCPServer

HOME = Path(os.environ["AGENTFLOW_HOME"])
HOST = os.environ.get("STAND_IN_HOST", "127.0.0.1")


class Server(TCPServer):
    allow_reuse_address = True


class Ready(BaseHTTPRequestHandler):
    def do_GET(self):
        everyone_started = all((HOME / f"{name}.seen").exists() for name in ("worker", "scheduler"))
        is_allowed = self.headers["Host"].partition(":")[0] in ("localhost", "127.0.0.1")
        self.send_response(400 if not is_allowed else 200 if everyone_started else 503)
        self.end_headers()

    def log_message(self, *arguments):
        pass


def play(name, arguments):
    seen = {"pid": os.getpid(), "environment": dict(os.environ), "arguments": arguments}
    if os.environ.get("STAND_IN_FREEZES") == name:
        from agentflow.cli.supervising import pulse

        os.write(descriptor := int(arguments[arguments.index("--pulse") + 1]), b".")
        pulse.keep_beating(descriptor)
    (HOME / f"{name}.draft").write_text(json.dumps(seen))
    (HOME / f"{name}.draft").replace(HOME / f"{name}.seen")
    if os.environ.get("STAND_IN_FAILS") == name:
        sys.exit(f"A warning.\nSomething is wrong with {name}.")
    if os.environ.get("STAND_IN_HANGS") == name or name in ("worker", "scheduler"):
        threading.Event().wait()
    if "--port" in arguments:
        Server((HOST, int(arguments[arguments.index("--port") + 1])), Ready).serve_forever()


def call_up(port, *workflows):
    # Imported here, because the children start much faster without them.
    from agentflow.cli.commands import up
    from agentflow.site.configuration.home import Home
    from agentflow.site.errors import SetupError

    def seed(variables):
        if subprocess.run([sys.executable, __file__, "seed"], env=os.environ | variables).returncode:
            raise SetupError("The samples could not be made.")

    up.python_module = lambda module, *arguments: [sys.executable, __file__, *module.split(".")[2:], *arguments]
    up.FROZEN_AFTER_SECONDS = 1.5
    on_ready = seed if "seed" in (os.environ.get("STAND_IN_FAILS"), os.environ.get("STAND_IN_HANGS")) else None
    try:
        up.run(
            Home.default(),
            host=HOST,
            port=int(port),
            workflows=workflows,
            environment={"EXTRA": "given"},
            on_ready=on_ready,
        )
    except SetupError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _, part, *rest = sys.argv
    call_up(*rest) if part == "up" else play(part, rest)
