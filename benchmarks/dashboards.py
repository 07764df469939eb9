"""Every dashboard with 1,000,000 runs, or as many as are named, over HTTP. Exits with 1 if one misses its target."""

import statistics
import sys
import time
from urllib.parse import parse_qs, urlsplit

import httpx
from lxml import html

from agentflow.site import bootstrap
from agentflow.testing import installation
from benchmarks.serving import client_of, serving

RUNS, TARGET_MS, REQUESTS, LIST_REQUESTS = 1_000_000, 300, 40, 3
CHARTS = ("trends-runs", "trends-reviews", "trends-spend")
CHOICES = ("?period=30d", "?period=1y", "?period=1y&workflow=stopwatch")


def prepare(runs: int) -> None:
    from django.db import connection

    from agentflow.accounts import people
    from agentflow.figures import summing
    from audit.models import Event
    from benchmarks import year

    people.add("sample-operator", ["operator"], [])
    began = time.monotonic()
    year.fill(runs, people.add("sample-reviewer", ["reviewer"], ["finance", "legal", "support", "treasury"]))
    events = Event.objects.count()
    print(f"Stored {runs:,} runs and {events:,} events in {time.monotonic() - began:.0f} s", flush=True)
    began = time.monotonic()
    summing.catch_up()
    print(f"Counted that history in {time.monotonic() - began:.0f} s", flush=True)
    year.add_timings()
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE figures_sum")


def operator_of(site) -> httpx.Client:
    """It also has the token for metrics."""
    from agentflow.accounts import tokens
    from agentflow.accounts.models import Account
    from agentflow.accounts.scopes import Scope

    operator = Account.objects.get(username="sample-operator")
    token = tokens.issue(operator, scopes=[Scope.READ_METRICS])
    return client_of(operator, site, headers={"Authorization": f"Bearer {token}"})


def dashboards() -> list[str]:
    from agentflow.site.presentation import navigation

    pages = [tab.address + each for tab in navigation.DASHBOARD for each in ("", *CHOICES * (tab.route in CHARTS))]
    return [*pages, "/metrics"]


def lists_behind(client: httpx.Client, pages: list[str]) -> dict[str, list[str]]:
    """By their kind: the first and the last link of that kind on each page."""
    from django.urls import resolve

    kinds: dict[str, list[str]] = {}
    for page in pages:
        on_page: dict[str, list[str]] = {}
        for address in html.fromstring(client.get(page).text).xpath("//main//a[contains(@href, '?')]/@href"):
            parts = urlsplit(address)
            if parts.path.startswith("/") and resolve(parts.path).url_name not in CHARTS:
                query = parse_qs(parts.query)
                what = query.get("what") or sorted(query.keys() - {"since", "until"})
                on_page.setdefault(f"{parts.path} {','.join(what)}", []).append(address)
        for kind, addresses in on_page.items():
            kinds.setdefault(kind, []).extend({addresses[0], addresses[-1]})
    return kinds


def milliseconds(client: httpx.Client, address: str) -> float:
    began = time.monotonic()
    client.get(address).raise_for_status()
    return 1000 * (time.monotonic() - began)


def time_pages(client: httpx.Client, pages: list[str]) -> bool:
    """Whether all meet the target."""
    slowest = 0.0
    print(f"{'':<56}{'median':>8}{'p95':>8}  target: p95 under {TARGET_MS} ms")
    for page in pages:
        times = [milliseconds(client, page) for _ in range(1 + REQUESTS)][1:]
        slowest = max(slowest, p95 := statistics.quantiles(times, n=20, method="inclusive")[-1])
        print(f"{page:<56}{statistics.median(times):8.0f}{p95:8.0f}", flush=True)
    return slowest < TARGET_MS


def time_lists(client: httpx.Client, pages: list[str]) -> None:
    print(f"{'The lists that they link to':<72}{'median':>8}{'worst':>8}")
    for kind, addresses in sorted(lists_behind(client, pages).items()):
        times = [statistics.median(milliseconds(client, each) for _ in range(LIST_REQUESTS)) for each in addresses]
        print(f"{kind:<72}{statistics.median(times):8.0f}{max(times):8.0f}", flush=True)


def main() -> int:
    with installation.temporary() as variables:
        bootstrap.connect(migrate=True)
        prepare(int(sys.argv[1]) if sys.argv[1:] else RUNS)
        with serving(variables) as site, operator_of(site) as client:
            is_met = time_pages(client, dashboards())
            time_lists(client, dashboards())
    return not is_met


if __name__ == "__main__":
    sys.exit(main())
