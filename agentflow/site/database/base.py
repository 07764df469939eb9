"""Skips pooled connections that the server has closed, without the round trip that Django's health check costs."""

import select
from typing import Any

from django.db.backends.postgresql import base


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        while True:
            connection = super().get_new_connection(conn_params)
            # An idle connection has nothing to read, unless it is the server's goodbye.
            waiting = select.poll()
            waiting.register(connection.fileno(), select.POLLIN)
            if not self.pool or not waiting.poll(0):
                return connection
            connection.close()
            self.pool.putconn(connection)
