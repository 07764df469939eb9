"""200 reviewers with live pages, and 20 decisions a second, for 10 minutes. Exits with 1 on a miss.

Each does what a browser does: it listens to its page's stream, and reads the page again when it is told to.
"""

import argparse
import asyncio
import html
import random
import re
import statistics
import sys
import time
from collections import Counter, defaultdict
from contextlib import suppress

import httpx
import psutil

from agentflow.site import bootstrap
from agentflow.testing import installation
from benchmarks.serving import serving, session_of

TARGET_MS, MOST_GROWTH_MB, MB = 200, 10, 1_000_000
ARRIVING_SECONDS = 10
TABLES = ("engine_run", "engine_effect", "approvals_obligation")
# Loading certificates for each of 200 clients would take seconds, and none is used.
_PLAIN = {"trust_env": False, "verify": False}
_BLOAT = "SELECT relname, n_dead_tup, pg_total_relation_size(relid) FROM pg_stat_user_tables WHERE relname = ANY(%s)"


def found(pattern, page):
    return html.unescape(re.search(pattern, page)[1])


class Reviewer:
    def __init__(self, client, times, errors):
        self._client, self._times, self._errors = client, times, errors
        self._listening, self._page, self._address = None, "", ""

    async def _ask(self, what, status, method, address, **options):
        began = time.monotonic()
        answer = await self._client.request(method, address, **options)
        self._times[what].append(1000 * (time.monotonic() - began))
        if answer.status_code != status:
            self._errors.append(f"{what}: {answer.status_code}")
        return answer

    async def open(self, address):
        self.leave()
        self._address, self._page = address, (await self._ask("Opening a page", 200, "GET", address)).text
        self._listening = asyncio.create_task(self._listen())

    def leave(self):
        if self._listening:
            self._listening.cancel()

    async def _listen(self):
        stream, page = found('data-stream="(.*?)"', self._page), found('hx-get="(.*?)"', self._page)
        try:
            while True:
                async with self._client.stream("GET", stream) as hints:
                    async for line in hints.raise_for_status().aiter_lines():
                        if line == "data: changed":
                            await self._ask("A live update", 200, "GET", page, headers={"HX-Request": "true"})
                await asyncio.sleep(1)
        except httpx.HTTPError as error:
            self._errors.append(f"A stream: {error!r}")

    async def approve(self):
        form = {name: found(f'name="{name}" value="(.*?)"', self._page) for name in ("digest", "csrfmiddlewaretoken")}
        await self._ask("Deciding", 302, "POST", self._address, data=form | {"decision": "approve"})


async def work(site, sessions, addresses, options):
    """Half watch the inbox. The others each approve the request before them, and open their next."""
    times, errors, memory, began = defaultdict(list), [], [], time.monotonic()
    deciding, end = len(sessions) // 2, began + ARRIVING_SECONDS + options.seconds
    pause, draw = deciding / options.rate, random.Random(0)

    async def review(number, cookies):
        async with httpx.AsyncClient(base_url=site.url, cookies=cookies, timeout=60, **_PLAIN) as client:
            reviewer, due = Reviewer(client, times, errors), began + ARRIVING_SECONDS + pause * draw.random() - pause
            await asyncio.sleep(ARRIVING_SECONDS * draw.random())
            await reviewer.open(addresses.pop() if number < deciding else "/inbox/")
            while number < deciding and (due := due + pause) < end:
                await asyncio.sleep(due - time.monotonic())
                await reviewer.approve()
                await reviewer.open(addresses.pop())
            await asyncio.sleep(end - time.monotonic())
            reviewer.leave()

    async def weigh():
        await asyncio.sleep(ARRIVING_SECONDS)
        for _ in range(10):
            await asyncio.sleep(options.seconds / 10)
            memory.append({role: psutil.Process(each.pid).memory_info().rss for role, each in site.processes.items()})

    await asyncio.gather(weigh(), *(review(*each) for each in enumerate(sessions)))
    return times, errors, memory, len(times["Deciding"]) / (time.monotonic() - began - ARRIVING_SECONDS)


def prepare(options):
    """The requests all wait from the start. Each has a call, which a worker makes once it is approved."""
    from agentflow.accounts import people
    from approvals.models import Obligation
    from benchmarks.stopwatch import stopwatch
    from tests.support.driving import Engine

    engine = Engine()
    people.add("sample-first", ["reviewer"], ["stopwatch"])
    for _ in range(options.rate * options.seconds + 2 * options.reviewers):
        engine.advance(engine.start(stopwatch, {"with_call": True}, work=False))
    accounts = [people.add(f"sample-{each}", ["reviewer"], ["stopwatch"]) for each in range(options.reviewers)]
    return accounts, [each.get_absolute_url() for each in Obligation.objects.only("id").order_by("-deadline")]


def seconds_used(site):
    me, roles, used = psutil.Process(), {each.pid: role for role, each in site.processes.items()}, Counter()
    used["this load"] = sum(me.cpu_times()[:2])
    for each in me.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            used[roles.get(each.pid, "servers")] += sum(each.cpu_times()[:4])
    return used


def report(times, errors, memory, rate):
    from django.db import connection

    from agentflow.engine.models import Effect
    from tests.support.waiting import until

    decided = len(times["Deciding"])
    until(lambda: Effect.objects.filter(status="done").count() == decided, "every approved call")
    p95 = {what: statistics.quantiles(each, n=20)[-1] for what, each in times.items()}
    print(f"{decided:,} decisions, {rate:.1f} a second; each call was made; {len(errors)} errors {errors[:5] or ''}")
    for what, each in times.items():
        print(f"{what:<16}{len(each):7,} times, median {statistics.median(each):4.0f} ms, p95 {p95[what]:4.0f} ms")
    for role in memory[0]:
        print(f"{role:<16}MB, at each tenth of the time:", *(round(each[role] / MB) for each in memory))
    with connection.cursor() as cursor:
        for table, dead, size in cursor.execute(_BLOAT, [list(TABLES)]).fetchall():
            cursor.execute(f"VACUUM FULL {table}")
            [[least]] = cursor.execute("SELECT pg_total_relation_size(%s)", [table]).fetchall()
            print(f"{table:<22}{size / MB:6.1f} MB, {size / least:.2f} times its packed size; {dead:,} dead rows")
    growth = max(memory[-1][role] - memory[len(memory) // 2 - 1][role] for role in memory[0]) / MB
    return not errors and max(p95.values()) < TARGET_MS and growth < MOST_GROWTH_MB


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"reviewers": 200, "rate": 20, "seconds": 600}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help="default: %(default)s")
    options = parser.parse_args()
    with installation.temporary() as variables:
        bootstrap.connect(migrate=True)
        from django.db import connection

        accounts, addresses = prepare(options)
        with connection.cursor() as cursor:
            cursor.execute("ALTER ROLE CURRENT_USER RESET synchronous_commit")
            cursor.execute("VACUUM ANALYZE")
        with serving(variables) as site:
            sessions = [session_of(each, site) for each in accounts]
            before, began = seconds_used(site), time.monotonic()
            measured = asyncio.run(work(site, sessions, addresses, options))
            took, used = time.monotonic() - began, seconds_used(site) - before
            print("Share of a core:", ", ".join(f"{name} {seconds / took:.0%}" for name, seconds in used.items()))
            return not report(*measured)


if __name__ == "__main__":
    sys.exit(main())
