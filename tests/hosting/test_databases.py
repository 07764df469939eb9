"""A day's work on each PostgreSQL, with Valkey, as an owner who is no superuser."""

import psycopg
import pytest
import redis
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from tests.hosting.servers import empty_database, postgresql_and_valkey
from tests.hosting.working import WORKFLOWS, do_a_days_work
from tests.support.installation import Installation

pytestmark = pytest.mark.thorough


@pytest.mark.parametrize("extensions", [[], ["pgvector"]], ids=["plain", "pgvector"])
@pytest.mark.parametrize("major", [15, 16, 17, 18])
def test_a_days_work(tmp_path, major, extensions):
    with postgresql_and_valkey(major, *extensions) as (superuser, valkey), empty_database(superuser) as owner:
        with psycopg.connect(make_conninfo(superuser, dbname=conninfo_to_dict(owner)["dbname"])) as database:
            assert database.info.server_version // 10_000 == major
            offered = database.execute("SELECT FROM pg_available_extensions WHERE name = 'vector'").rowcount
            assert offered == len(extensions)
            if extensions:
                database.execute("CREATE EXTENSION vector")
            # conda-forge's pgvector for PostgreSQL 15 is too old, which must be said just as its absence is.
            found = database.execute("SELECT extversion FROM pg_extension WHERE extname = 'vector'")
            can_recall = any([*map(int, version.split("."))] >= [0, 7] for (version,) in found)
        with redis.Redis.from_url(valkey) as queue:
            assert queue.info()["server_name"] == "valkey"

        with Installation(tmp_path, DATABASE_URL=owner, REDIS_URL=valkey.replace("redis:", "valkey:")) as site:
            by_meaning = do_a_days_work(site.launch("up", "--workflows", *WORKFLOWS))

    if "could not be fetched" in by_meaning:
        pytest.skip(f"All else worked, but not recall by meaning. {by_meaning}")
    assert ("allergic to peanuts" if can_recall else "the database lacks pgvector") in by_meaning
