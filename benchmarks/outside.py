"""What held requests cost the web process, and what the gateway adds to a call. Exits with 1 if a target is missed."""

import argparse
import asyncio
import resource
import statistics
import sys
import tempfile
import time

import mcp
import psutil
import psycopg

from agentflow.client import AsyncClient
from tests.outside.commands import GATEWAY, SAMPLE
from tests.support.installation import Installation, approve

HELD, MOST_CONNECTIONS, HELD_SECONDS = 1000, 10, 30
# The threads that read for held requests, in turns, stay in their pool.
READERS = 4
CALLS, ROUNDS, MOST_ADDED_MS = 200, 3, 15


async def hold(site, token):
    web, reviewer = (
        psutil.Process(site.pid("web")),
        site.api("sample-reviewer", "--role", "reviewer", "--group", "finance"),
    )
    database = site.home.running()["DATABASE_URL"]
    with psycopg.connect(database, autocommit=True) as connection:
        port = connection.info.port

    def cost():
        lines = [each for each in web.net_connections() if each.raddr]
        callers = sum(each.laddr.port == site.port for each in lines)
        return web.num_threads(), sum(each.raddr.port == port for each in lines), callers

    async with AsyncClient(site.url, token) as client:
        asked = [await client.ask(f"Sample {number}", "sample", reviewers="finance") for number in range(HELD)]
    idle, samples, readers = cost(), [], []
    for each in asked:
        reader, writer = await asyncio.open_connection("127.0.0.1", site.port)
        head = (
            f"GET /api/v1/obligations/{each.id}?wait=300 HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {token}"
        )
        writer.write(f"{head}\r\n\r\n".encode())
        readers.append((reader, writer))
        if len(readers) % 100 == 0:
            samples.append(cost())
    while web.cpu_percent(interval=0.5) > 20:
        samples.append(cost())
    arriving, samples = [max(column) for column in zip(*samples, strict=True)], []
    web.cpu_percent()
    for _ in range(HELD_SECONDS):
        await asyncio.sleep(1)
        samples.append(cost())
    threads, connections, callers = (max(column) for column in zip(*samples, strict=True))
    print(f"With none held: {idle[0]} threads, {idle[1]} database connections")
    print(f"While {HELD:,} arrive at once, at most: {arriving[0]} threads, {arriving[1]} connections")
    cost_held = f"{threads} threads, {connections} connections, {web.cpu_percent():.0f}% of a core"
    print(f"With {callers:,} held for {HELD_SECONDS} s, at most: {cost_held}")

    began = time.monotonic()
    approve(reviewer, asked[-1].model_dump()).raise_for_status()
    assert (await readers[-1][0].readline()).startswith(b"HTTP/1.1 200")
    print(f"One of them was answered {(time.monotonic() - began) * 1000:.0f} ms after its decision was sent")
    for _, writer in readers:
        writer.close()
    return callers >= HELD and threads <= idle[0] + READERS and max(connections, arriving[1]) <= MOST_CONNECTIONS


async def pass_calls(site, token):
    direct = [*SAMPLE, str(site.folder / "calls")]
    commands = {"direct": direct, "gateway": [*GATEWAY, "--name", "sample", "--pass", "read", "--", *direct]}
    environment, times = site.environment | {"AGENTFLOW_TOKEN": token}, {name: [] for name in commands}
    for _ in range(ROUNDS):
        for name, (program, *arguments) in commands.items():
            async with mcp.Client(
                mcp.StdioServerParameters(command=program, args=arguments, env=environment)
            ) as client:
                for number in range(-20, CALLS):
                    began = time.perf_counter()
                    assert (await client.call_tool("read")).content[0].text == "unset"
                    times[name] += [(time.perf_counter() - began) * 1000] * (number >= 0)
    for name, taken in times.items():
        p95 = statistics.quantiles(taken, n=20)[-1]
        print(f"A call, {name}: {statistics.median(taken):.1f} ms at the median, {p95:.1f} at p95")
    added = statistics.median(times["gateway"]) - statistics.median(times["direct"])
    print(f"The gateway adds {added:.1f} ms, with the call's commit to the history")
    return added < MOST_ADDED_MS


def main():
    parts = {"gateway": pass_calls, "held": hold}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    chosen = parser.parse_args().parts or parts
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 4 * HELD), most_files))
    with tempfile.TemporaryDirectory() as folder, Installation(folder) as site:
        token = site.launch("up").api("sample-agent", "--role", "agent").headers["Authorization"].split()[1]
        return not all([asyncio.run(parts[name](site, token)) for name in chosen])  # noqa: C419  Each must run.


sys.exit(main())
