"""A container's health check: `healthy.py web [PORT]`, `worker` or `scheduler`. It does not load agentflow."""

import http.client
import os
import socket
import sys

_BEATING = """
SELECT FROM engine_process WHERE role = %s AND starts_with(name, %s) AND seen_at > now() - interval '15 seconds'
"""


def answers(port: str = "8000") -> bool:
    connection = http.client.HTTPConnection("127.0.0.1", int(port), timeout=5)
    connection.request("GET", "/healthz")
    return connection.getresponse().status == 200


def beats(role: str) -> bool:
    import psycopg

    with psycopg.connect(os.environ["DATABASE_URL"], connect_timeout=5) as database:
        return database.execute(_BEATING, [role, f"{socket.gethostname()}:"]).rowcount > 0


if __name__ == "__main__":
    role, *rest = sys.argv[1:]
    sys.exit(0 if (answers(*rest) if role == "web" else beats(role)) else f"The {role} in this container is silent.")
