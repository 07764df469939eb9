"""The other programs that agentflow is tried with: each real, on loopback, and gone when its block ends."""

import os
import pwd
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from agentflow.cli.servers import postgres, redis
from agentflow.cli.supervising import ports
from agentflow.cli.supervising.supervisor import Supervisor
from agentflow.site.configuration.home import Home
from tests.hosting.fetching import from_conda_forge, installed
from tests.support.installation import free_port
from tests.support.waiting import until

POOLER = """
[databases]
* = host={host} port={port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {listen_port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
stats_users = {user}
pool_mode = transaction
default_pool_size = {size}
max_client_conn = 500
; So that one client's transactions meet different sessions, as they would under load.
min_pool_size = 4
server_round_robin = 1
"""


@contextmanager
def postgresql_and_valkey(major, *extensions):
    """The addresses of both, as the database's superuser."""
    database = from_conda_forge(f"postgresql={major}", *extensions) / "postgres"
    queue = from_conda_forge("valkey-server") / "valkey-server"
    with tempfile.TemporaryDirectory() as folder, Supervisor(Home(folder)) as supervisor:
        yield postgres.start(supervisor, database), redis.start(supervisor, queue)


@contextmanager
def empty_database(superuser_url):
    """Its owner has no other right, and its time zone is not UTC, as on a server that others look after."""
    name = f"sample_{uuid.uuid4().hex}"
    with psycopg.connect(superuser_url, autocommit=True) as superuser:
        superuser.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{name}'")
        superuser.execute(f"CREATE DATABASE {name} OWNER {name}")
        superuser.execute(f"ALTER DATABASE {name} SET timezone = 'Pacific/Auckland'")
        try:
            yield make_conninfo(superuser_url, dbname=name, user=name, password=name)
        finally:
            superuser.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def pgbouncer(url, size=20):
    """The same database's address through PgBouncer in transaction mode."""
    if not (program := installed("pgbouncer")):
        pytest.skip("PgBouncer is not installed, and conda-forge has none: run `apt-get install pgbouncer`.")
    given, port = conninfo_to_dict(url), free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pgbouncer.ini").write_text(POOLER.format(**given, listen_port=port, size=size))
        Path(folder, "users.txt").write_text('"{user}" "{password}"\n'.format(**given))
        # It refuses to run as root.
        user = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None
        if user:
            os.chown(folder, user, -1)
        with listening([program, "--quiet", "pgbouncer.ini"], port, cwd=folder, user=user):
            yield "postgresql://{user}:{password}@127.0.0.1:{port}/{dbname}".format(**given | {"port": port})


@contextmanager
def listening(command, port, **options):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, **options) as process:
        try:
            until(lambda: ports.is_listening(port) or process.poll() is not None, f"{command[0]} to listen")
            assert process.poll() is None
            yield process
        finally:
            process.terminate()
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                # Later PgBouncers wait for their clients, until they are asked again.
                process.terminate()
