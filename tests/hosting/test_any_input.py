"""Whatever a setting, an argument or a forwarded header holds is read, or refused in a sentence."""

import asyncio
import ipaddress
import os
import runpy
from argparse import ArgumentTypeError
from contextlib import suppress
from datetime import timedelta
from unittest import mock

import pytest
from django.test import RequestFactory, override_settings
from hypothesis import example, given
from hypothesis import strategies as st

from agentflow.accounts.addresses import client_address
from agentflow.cli.arguments import values
from agentflow.site import settings
from agentflow.site.configuration import checking, variables
from agentflow.site.web.gate import Gate

_BEGINNINGS = ["", "https://", "http://[", "redis://", "postgresql://", "dbname=", '{"m": {', "US-", "Europe/", "~"]
_PIECES = [*"[]{}:/@?#%,;=.-_ \t\n'\"01", "a", "db", "::1", "%00", "%ff", "1e-9", "²", "٣", "℀", "\udcff", "x" * 300]
_TIMES = ["2030-01-31", "0001-01-01", "T", "09:00", "+23:59", "Z", "d", "h", "days", "999999", "9" * 5000]


def typed(beginnings, pieces):
    rest = st.lists(st.sampled_from(pieces), max_size=6).map("".join)
    return st.tuples(st.sampled_from(beginnings), rest).map("".join)


_SIGN_ON = {f"AGENTFLOW_OIDC_{name}": "https://id.example.com" for name in ("ISSUER", "CLIENT_ID", "CLIENT_SECRET")}


@given(st.sampled_from(variables.NAMES), typed(_BEGINNINGS, _PIECES))
@example("DATABASE_URL", "postgresql://me:%ff@db/flows")
@example("AGENTFLOW_EMBEDDING_DIR", "~no-such-user")
@example("AGENTFLOW_EMBEDDING_DIR", "x" * 300)
@example("AGENTFLOW_LEASE_SECONDS", "1e-9")
@example("AGENTFLOW_PRICES", "[" * 20_000)
def test_a_setting_is_refused_by_its_name_or_else_the_settings_load(name, written):
    with mock.patch.dict(os.environ, {**_SIGN_ON, name: written}):
        if found := checking.problems(in_depth=False):
            assert all("AGENTFLOW_" in each or name in each for each in found)
        else:
            assert runpy.run_path(settings.__file__)["AGENTFLOW_LEASE"] > timedelta()


@pytest.mark.parametrize("read", [values.port, values.count, values.span, values.since, values.moment, values.digest])
@given(written=typed(["", *_TIMES], [*_TIMES, *_PIECES]))
def test_an_arguments_value_is_read_or_refused(read, written):
    with suppress(ArgumentTypeError):
        assert read(written)


@given(st.lists(typed(["", "[", "10.0.0.1,"], _PIECES), max_size=2))
def test_what_a_client_puts_before_the_proxys_entry_does_not_change_its_address(claims):
    forged = [each.encode(errors="surrogateescape") for each in claims]
    assert address_behind_a_proxy([*forged, b"192.0.2.7"]) == "192.0.2.7"
    assert ipaddress.ip_address(address_behind_a_proxy(forged))


def address_behind_a_proxy(forwarded):
    seen = []

    async def application(scope, receive, send):
        seen.append(client_address(RequestFactory().get("/", REMOTE_ADDR=scope["client"][0])))

    headers = [(b"x-forwarded-for", each) for each in forwarded]
    scope = {"type": "http", "method": "GET", "path": "/", "client": ("10.0.0.1", 1), "headers": headers}
    with override_settings(AGENTFLOW_TRUSTED_PROXIES=["10.0.0.0/8"]):
        asyncio.run(Gate(application)(scope, None, None))
    return seen[0]
