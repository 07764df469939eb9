import pytest
from django.contrib.sessions.models import Session
from django.utils import timezone

from agentflow.accounts import links, people
from agentflow.signin.models import Tally
from audit.verification import verify
from tests.signin.ways_in import data_of, events, everything_stored, history, is_in, sign_in, stop_the_clock
from tests.support.cast import PASSWORD
from tests.support.requests import change
from tests.support.waiting import together

WRONG = "not the password"


def guess(client, name, times, address="127.0.0.1"):
    return [sign_in(client, name, WRONG, address).status_code for _ in range(times)]


def test_failing_signing_in_and_signing_out_are_events(cast, visitor):
    client = visitor()
    assert "do not match" in client.words(sign_in(client, cast.reviewer, WRONG))
    assert sign_in(client, " Sample-Reviewer ", address="192.0.2.7", next="/away/").url == "/away/"
    assert is_in(client)
    assert [client.post("/sign-out/").url for _ in range(2)] == ["/sign-in/"] * 2
    assert not is_in(client)
    assert history() == [
        "A sign-in as sample-reviewer failed",
        "sample-reviewer signed in with a password",
        "sample-reviewer signed out",
    ]
    assert data_of(events()[1])["address"] == "192.0.2.7"
    verify()


def test_a_password_typed_as_the_name_is_stored_nowhere(cast, visitor, caplog):
    sign_in(visitor(), "hunter2-in-the-wrong-field", WRONG)
    assert history() == ["A sign-in as someone unknown failed"]
    assert "hunter2" not in (everything_stored() + caplog.text).lower()


@pytest.mark.parametrize(
    "elsewhere", ["https://example.com/", "//example.com", "javascript:alert(1)", "/\\example.com"]
)
def test_signing_in_leads_to_no_other_site(cast, visitor, elsewhere):
    assert sign_in(visitor(), cast.reviewer, next=elsewhere).url == "/"


def test_no_link_on_the_way_leads_to_another_site(cast, visitor):
    page = visitor(cast.reviewer).get("/sign-in/again/", {"back": "/\t//example.com"})
    assert '<a href="/%09//example.com">Not now' in page.content.decode()


def test_an_account_that_is_switched_off_is_told_no_more_than_a_stranger(cast, visitor):
    change(cast.reviewer, is_active=False)
    client = visitor()
    assert client.words(sign_in(client, cast.reviewer)) == client.words(sign_in(client, "sample-nobody"))
    assert data_of(events()[0])["why"] == "The account is switched off."


@pytest.mark.parametrize("name", ["sample-reviewer", "sample-nobody"])
def test_the_sixth_guess_waits_whether_or_not_the_account_exists(cast, visitor, name):
    client, _ = visitor(), cast.reviewer
    stop_the_clock()
    assert guess(client, name, 3) + guess(client, name.upper(), 3) == [200] * 5 + [429]
    refused = sign_in(client, name)
    assert "Try again in 5 minutes" in client.words(refused) and refused["Retry-After"] == "300"
    assert [event.kind for event in events()] == ["sign_in.failed"] * 5 + ["sign_in.throttled"]


def test_knocking_does_not_lengthen_the_wait_and_old_tallies_go(engine, cast, visitor):
    client = visitor()
    guess(client, cast.reviewer, 12)
    engine.move_clock(minutes=5)
    assert sign_in(client, cast.reviewer).status_code == 302
    engine.move_clock(hours=1)
    sign_in(client, cast.reviewer)
    assert Tally.objects.count() == 1


def test_guesses_at_the_same_moment_gain_nothing(cast, visitor):
    name = cast.reviewer.username
    answers = together(*[lambda: sign_in(visitor(), name, WRONG).status_code] * 9)
    assert sorted(answers) == [200] * 5 + [429] * 4


def test_one_address_cannot_lock_its_victim_out(cast, visitor):
    stranger = visitor()
    assert [guess(stranger, cast.reviewer, 1, f"2001:db8::{host}")[0] for host in range(25)].count(200) == 5
    assert sign_in(visitor(), cast.reviewer, address="192.0.2.1").status_code == 302


def test_many_addresses_are_limited_together_and_cannot_lock_a_known_browser_out(cast, visitor):
    own, stranger = visitor(), visitor()
    sign_in(own, cast.reviewer)
    own.post("/sign-out/")
    sign_in(stranger, cast.outsider)
    stop_the_clock()
    assert [guess(stranger, cast.reviewer, 1, f"192.0.2.{host}")[0] for host in range(22)].count(200) == 20
    assert [sign_in(each, cast.reviewer).status_code for each in (stranger, own)] == [429, 302]

    people.set_password(cast.reviewer, "a new sample password")
    assert sign_in(visitor(), cast.reviewer, "a new sample password").status_code == 302


def test_one_address_cannot_try_a_password_on_every_name(visitor):
    client = visitor()
    stop_the_clock()
    assert [guess(client, f"sample-{number}", 1)[0] for number in range(51)] == [200] * 50 + [429]


def test_right_passwords_are_never_throttled(cast, visitor):
    assert {sign_in(visitor(), cast.reviewer).status_code for _ in range(7)} == {302}


def test_an_open_browser_is_no_way_round_the_throttle(cast, visitor):
    client = visitor(cast.reviewer)
    new = {"new_password1": "a new sample password", "new_password2": "a new sample password"}
    for _ in range(3):
        client.post("/password/", {"old_password": WRONG, **new})
        client.post("/sign-in/again/", {"password": WRONG})
    refused = client.post("/password/", {"old_password": PASSWORD, **new})
    assert refused.status_code == 429 and "Too many tries" in client.words(refused)


def test_changing_the_password_keeps_this_session_and_ends_the_others(cast, visitor):
    here, there = visitor(cast.reviewer), visitor(cast.reviewer)
    new = {"new_password1": "a new sample password", "new_password2": "a new sample password"}
    assert here.post("/password/", {"old_password": PASSWORD, **new}).url == "/"
    assert (is_in(here), is_in(there)) == (True, False)
    assert sign_in(there, cast.reviewer, "a new sample password").status_code == 302


def test_odd_input_is_a_mistake_on_the_form(cast, visitor):
    client = visitor()
    client.cookies["agentflow_known"] = "é" * 64 + "." + "; " * 32
    for name, password in [("a\0b", WRONG), ("x" * 5000, WRONG), ("", ""), (cast.reviewer, "\0"), ("%", WRONG)]:
        assert "There is a problem" in client.words(sign_in(client, name, password))
    assert sign_in(client, cast.reviewer).status_code == 302


@pytest.mark.parametrize("way", ["own link", "another's link", "another's password", "half a sign-in"])
def test_every_way_in_which_a_browser_is_signed_out_is_an_event(cast, visitor, settings, way):
    client, other = visitor(cast.reviewer), cast.reviewer if way == "own link" else cast.outsider
    settings.AGENTFLOW_REQUIRE_TWO_STEP = way == "half a sign-in"
    if "link" in way:
        client.post("/welcome/", {"link": links.make(other, people.OWNER).address, "password": WRONG, "again": WRONG})
    else:
        sign_in(client, other)
    assert history()[:1] == ["sample-reviewer signed out"]


def test_expired_sessions_do_not_pile_up(cast, visitor):
    old, live = visitor(cast.reviewer), visitor(cast.outsider)
    Session.objects.filter(pk=old.session.session_key).update(expire_date=timezone.now())
    sign_in(visitor(), cast.reviewer)
    assert Session.objects.count() == 2 and is_in(live)


def test_a_page_that_was_asked_for_before_a_sign_in_does_not_undo_it(client, cast, settings):
    client.cookies.load({settings.SESSION_COOKIE_NAME: "a" * 32, settings.CSRF_COOKIE_NAME: "b" * 32})
    assert not client.get("/inbox/").cookies and not client.get("/sign-in/").cookies
