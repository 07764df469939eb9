"""Whatever a caller writes, our parsers take it or refuse it in words. Nothing here connects to an address."""

import base64
import http.client
from urllib.parse import urlsplit

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agentflow import Webhook
from agentflow.engine.models import Run
from agentflow.interfaces.callbacks import allowing
from agentflow.interfaces.problems import Problem
from agentflow.interfaces.webhooks import verifying
from tests.outside.a2a_caller import Caller, message
from tests.outside.test_a2a import claim  # noqa: F401
from tests.webhooks.sending import SECRET, define_order, signed

INTERNAL_ERROR = -32603


def briefly(examples):
    return settings(max_examples=examples, suppress_health_check=list(HealthCheck))


def spliced(*pieces):
    """Text that is mostly made of these, so that much of it gets past a parser's first check."""
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=6).map("".join)


def damaged(text):
    """With one stretch of it replaced."""
    places = st.integers(0, len(text))
    return st.builds(lambda at, cut, put: text[:at] + put + text[at + cut :], places, places, st.text(max_size=3))


@briefly(200)
@given(
    st.sampled_from(["http://", "https://", "HTTP://", "http:", "http:///"]),
    st.sampled_from(["a.example", "A.example.", "[::1]", "[v1.a]", "192.0.2.1", "a.example[::1]", "[::1]a", ""]),
    spliced(":", "80", "0443", "+1", "@", "/", "/hooks", "..", "%2e", "%25", "\\", "?", "#", ";", "[", "]", "\t"),
)
def test_a_callback_address_is_read_as_the_sender_will_read_it(scheme, host, rest):
    try:
        place = allowing.read(url := scheme + host + rest)
    except ValueError:
        return
    kind = http.client.HTTPSConnection if place.scheme == "https" else http.client.HTTPConnection
    unopened = kind(urlsplit(url).netloc)
    assert (unopened.host.lower(), unopened.port) == (place.host, place.port)
    assert allowing.read(str(place)) == place


def test_no_other_signature_headers_are_accepted(monkeypatch):
    monkeypatch.setenv("SHOP_SECRET", SECRET)
    webhook = Webhook("shop", define_order(), secret_env="SHOP_SECRET", starts="placed")
    good = signed(b"{}", id="msg_1")
    noise = spliced("v1", "v1a", ",", " ", "=", "AAAA", "nan", "inf", "1e400", "-", ".")

    @briefly(200)
    @given(st.sampled_from(sorted(good)).flatmap(lambda name: st.tuples(st.just(name), damaged(good[name]) | noise)))
    def check(change):
        headers = good | dict([change])
        try:
            delivery = verifying.verify(webhook, b"{}", headers)
        except Problem as problem:
            delivery = problem.status
        if headers == good or delivery != 401:
            # One time or signature can be spelt in several ways, but it is then still this delivery's.
            assert (delivery, int(float(headers["webhook-timestamp"]))) == ("msg_1", int(good["webhook-timestamp"]))
            with pytest.raises(Problem):
                verifying.verify(webhook, b"[]", headers)

    check()


def test_a_cursor_is_ours_or_is_refused(api, engine, claim):  # noqa: F811
    for _ in range(2):
        engine.start(claim, {"what": "A lamp"})
    auditor = api("auditor")
    ours = auditor.get("/runs", limit=1).body["next"]

    @briefly(30)
    @given(damaged(ours) | spliced("0", "9" * 18, "-1", ".", "٣", "\0"))
    def check(cursor):
        assert auditor.get("/runs", cursor=cursor).status_code == (200 if cursor in ("", ours) else 422)
        assert auditor.get("/events", cursor=cursor).status_code in (200, 409, 422)

    check()


def test_a_cursor_counts_only_in_its_own_list(site, agent, claim):  # noqa: F811
    a2a = Caller(site.url, site.token)
    for _ in range(2):
        a2a.send(message("A lamp", skill="claim"))
    assert agent.get("/runs", cursor=a2a("ListTasks", pageSize=1)["nextPageToken"]).status_code == 422


def test_no_a2a_message_is_an_internal_error(site, engine, claim):  # noqa: F811
    a2a = Caller(site.url, site.token)
    asking = a2a.send(message("A lamp", skill="claim"))["id"]
    engine.work(Run.objects.get())
    texts = st.sampled_from(["", "\0", "claim", "answer", "what", "../a", "a" * 300]) | st.text(max_size=4)
    values = st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
        max_leaves=4,
    )
    inputs = st.fixed_dictionaries({}, optional=dict.fromkeys(["what", "count", "card", "photo"], values))
    contents = st.binary(max_size=4).map(lambda raw: base64.b64encode(raw).decode())
    parts = st.one_of(
        st.fixed_dictionaries({"text": texts}),
        st.fixed_dictionaries({"data": inputs | values}),
        st.fixed_dictionaries({"raw": contents}, optional={"filename": texts, "mediaType": texts}),
        st.just({}),
    )
    wishes = st.fixed_dictionaries({}, optional=dict.fromkeys(["skill", "signal", "labels", "requestedBy"], values))
    more = st.fixed_dictionaries(
        {}, optional={"metadata": wishes, "taskId": st.just(asking) | texts, "contextId": texts, "messageId": texts}
    )

    @briefly(25)
    @given(st.lists(parts, min_size=1, max_size=3), more)
    def check(parts, more):
        assert a2a.send(message(*parts, skill="claim") | more) != INTERNAL_ERROR, a2a.error

    check()
