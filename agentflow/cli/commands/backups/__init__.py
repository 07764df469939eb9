"""The commands `agentflow backup` and `agentflow restore`."""

import os
import signal
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import psycopg
from django import db

from agentflow.cli.arguments import values
from agentflow.cli.commands.backups import archive, drafts
from agentflow.cli.servers import embedded_servers, postgres
from agentflow.site import bootstrap
from agentflow.site.configuration import environment, variables
from agentflow.site.configuration.home import Home
from agentflow.site.errors import SetupError, cause_of
from audit.encryption import holders, masters

_UNTOUCHED = "Nothing was changed."


def backup(options: Namespace) -> None:
    variables.tidy()
    file, home = drafts.destination(options.file), Home.default()
    # A running demo serves only where no stopped installation could be meant.
    if not postgres.has_data(home) or home.running():
        home = environment.adopt_running()
    if not os.environ.get("DATABASE_URL") and not postgres.has_data(home):
        raise SetupError(f"There is no database in the home {home.path}: set AGENTFLOW_HOME, or DATABASE_URL.")
    with _database(home, "No backup was written."):
        from agentflow.cli.commands.backups import dumping

        manifest = dumping.back_up(file)
    print(f"Backed up {manifest.contents} to {file} ({file.stat().st_size / 1e6:,.1f} MB).")
    print(f"It opens only with the master key {' and '.join(manifest.master_keys)}. Keep that apart from it.")


def restore(options: Namespace) -> int:
    variables.tidy()
    home = Home.default()
    if home.running():
        raise SetupError(f"agentflow is running with the home {home.path}: stop it first. {_UNTOUCHED}")
    with ExitStack() as stack:
        try:
            reader = stack.enter_context(archive.opened(values.path(options.file), environment.master_keys(home)))
            reader.verify()
        except archive.Refused as refusal:
            raise SetupError(f"{refusal} {_UNTOUCHED}") from None
        if not options.yes and not sys.stdin.isatty():
            raise SetupError(f"A restore replaces the database. Without a terminal to ask at, add --yes. {_UNTOUCHED}")
        stack.enter_context(_database(home, "Nothing was changed, unless this came in the very moment of the commit."))
        from agentflow.cli.commands.backups import restoring

        return restoring.restore(reader, is_asking=not options.yes)


@contextmanager
def _database(home: Home, upshot: str) -> Iterator[None]:
    """Django, with embedded servers in place of those that nothing names. A failure becomes a sentence."""
    # So that a draft is removed, and the embedded servers are stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        if not (os.environ.get("DATABASE_URL") and os.environ.get("REDIS_URL")):
            servers = stack.enter_context(embedded_servers(home))
            os.environ.update(DATABASE_URL=servers.database_url, REDIS_URL=servers.redis_url)
        bootstrap.configure()
        # One connection does all the work, and the pool would report only that it had waited.
        db.connection.settings_dict["OPTIONS"].pop("pool", None)
        stack.callback(db.connection.close)
        try:
            holders.notice_pooler()
            yield
        except (masters.Unusable, archive.Refused) as refusal:
            raise SetupError(f"{refusal} {upshot}") from None
        except (db.Error, psycopg.Error) as error:
            raise SetupError(f"The database cannot be used: {cause_of(error)}. {upshot}") from None
