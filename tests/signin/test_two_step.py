from argparse import Namespace
from types import SimpleNamespace

import pytest

from agentflow.accounts import links, people
from agentflow.cli.commands import signing_in
from agentflow.signin import two_step
from tests.signin.ways_in import codes_on, everything_stored, history, is_in, key_on, sign_in, turn_on
from tests.support.cast import PASSWORD
from tests.support.identity import code_for
from tests.support.requests import change
from tests.support.waiting import together

CODE = "/sign-in/code/"


@pytest.fixture
def guarded(cast, visitor):
    """The reviewer, with two-step sign-in on. `halfway()` is another browser that has given the password."""
    sign_in(own := visitor(), cast.reviewer)
    key, codes = turn_on(own)

    def halfway():
        client = visitor()
        assert sign_in(client, cast.reviewer).url.startswith(CODE)
        return client

    return SimpleNamespace(own=own, key=key, codes=codes, halfway=halfway)


def test_it_is_turned_on_only_by_a_right_code_and_a_reload_keeps_the_key(cast, visitor):
    sign_in(client := visitor(), cast.reviewer)
    key = key_on(client.get("/two-step/set-up/"))
    wrong = client.post("/two-step/set-up/", {"code": code_for(key, 5)})
    assert "not right" in client.words(wrong) and key_on(wrong) == key and not two_step.is_on(cast.reviewer)
    assert key.replace(" ", "") not in everything_stored()
    assert len(codes_on(client.post("/two-step/set-up/", {"code": code_for(key)}))) == 10
    assert "10 left" in client.read("/two-step/")


def test_the_password_alone_opens_nothing(cast, visitor, guarded):
    client = visitor()
    address = sign_in(client, cast.reviewer, next="/away/").url
    assert not is_in(client) and client.get("/sign-in/set-up/").url.startswith("/sign-in/?")
    code = code_for(guarded.key, 1)
    assert client.post(address, {"code": f" {code[:3]} {code[3:]}"}).url == "/away/"
    assert is_in(client) and history()[-1] == "sample-reviewer signed in with a password and a code"


def test_a_reset_link_is_no_way_round_it(cast, visitor, guarded):
    client, password = visitor(), "a new sample password"
    typed = {"link": links.make(cast.reviewer, people.OWNER, show=True).address, "password": password}
    assert client.post("/welcome/", {**typed, "again": password}).url == "/sign-in/" and not is_in(client)
    assert sign_in(client, cast.reviewer, password).url.startswith(CODE) and not is_in(client)


def test_turning_it_on_ends_the_other_sessions(cast, visitor):
    sign_in(here := visitor(), cast.reviewer)
    sign_in(there := visitor(), cast.reviewer)
    turn_on(here)
    assert (is_in(here), is_in(there)) == (True, False)


def test_a_code_alone_opens_nothing(visitor, guarded):
    client = visitor()
    client.post(CODE, {"code": guarded.codes[0]})
    assert not is_in(client)


@pytest.mark.parametrize("kind", ["app", "recovery"])
def test_a_code_works_once_even_if_sent_twice_at_the_same_moment(guarded, kind):
    code = code_for(guarded.key, 1) if kind == "app" else guarded.codes[3].replace(" ", "-")
    clients = [guarded.halfway() for _ in range(3)]
    together(*(lambda client=client: client.post(CODE, {"code": code}) for client in clients))
    assert sorted(map(is_in, clients)) == [False, False, True]


def test_secrets_and_recovery_codes_are_not_in_the_database(guarded):
    from allauth.mfa.models import Authenticator

    seed = two_step.Adapter().decrypt(Authenticator.objects.get(type="recovery_codes").data["seed"])
    stored = everything_stored()
    assert [each for each in (guarded.key, seed, *guarded.codes) if each.replace(" ", "") in stored] == []


def test_guessing_codes_is_throttled_through_a_new_password_and_spares_the_known_browser(cast, visitor, guarded):
    sign_in(guarded.own, cast.reviewer)
    tries = [guarded.halfway().post(CODE, {"code": "0"}).status_code for _ in range(6)]
    assert tries == [200] * 5 + [429] and history()[-1] == "Further sign-ins as sample-reviewer must wait"
    assert guarded.own.post(CODE, {"code": guarded.codes[0]}).status_code == 302

    people.set_password(cast.reviewer, PASSWORD)
    assert guarded.halfway().post(CODE, {"code": guarded.codes[1]}).status_code == 429


@pytest.mark.parametrize("meanwhile", ["time", "password", "switched off"])
def test_half_a_sign_in_lapses(engine, cast, guarded, meanwhile):
    client = guarded.halfway()
    {
        "time": lambda: engine.move_clock(minutes=16),
        "password": lambda: people.set_password(cast.reviewer, "a new sample password"),
        "switched off": lambda: change(cast.reviewer, is_active=False),
    }[meanwhile]()
    assert "has lapsed" in client.words(client.post(CODE, {"code": guarded.codes[0]}, follow=True))
    assert not is_in(client)


def test_new_recovery_codes_end_the_old(guarded):
    new, client = codes_on(guarded.own.post("/two-step/codes")), guarded.halfway()
    assert "not right" in client.words(client.post(CODE, {"code": guarded.codes[0]}))
    assert "used up. Left: 9" in client.words(client.post(CODE, {"code": new[0]}, follow=True))


def test_changing_it_takes_a_fresh_sign_in_with_both_steps(engine, cast, visitor, guarded):
    engine.move_clock(minutes=16)
    own = guarded.own
    assert visitor(cast.outsider).get("/two-step/set-up/").url.startswith("/sign-in/again/")
    assert own.post("/two-step/codes").url == (again := own.post("/two-step/off").url)
    for typed in (
        {"password": PASSWORD},
        {"password": PASSWORD, "code": "1"},
        {"password": "x", "code": guarded.codes[0]},
    ):
        assert own.post(again, typed).status_code == 200
        own.post("/two-step/off")
    assert two_step.is_on(cast.reviewer)
    assert own.post(again, {"password": PASSWORD, "code": guarded.codes[0]}).url == "/two-step/"
    own.post("/two-step/off")
    assert sign_in(visitor(), cast.reviewer).url == "/"


def test_an_admin_who_has_just_signed_in_can_reset_it(cast, visitor, guarded):
    address, admin = f"/people/{cast.reviewer.pk}/two-step/", visitor(cast.admin)
    assert address in admin.get(cast.reviewer.get_absolute_url()).content.decode()
    again = admin.post(address).url
    assert two_step.is_on(cast.reviewer) and admin.post(again, {"password": PASSWORD}).url == address
    assert "is reset for sample-reviewer" in admin.words(admin.post(address, follow=True))
    assert history()[-1] == "sample-admin turned off two-step sign-in for sample-reviewer"
    assert sign_in(visitor(), cast.reviewer).url == "/" and not is_in(guarded.own)


def test_the_command_resets_it(cast, guarded, capsys):
    for _ in range(2):
        signing_in.reset_two_step(Namespace(name="sample-reviewer"))
    assert "is reset" in (printed := capsys.readouterr().out) and "was not on" in printed
    assert history()[-1] == "owner turned off two-step sign-in for sample-reviewer" and not is_in(guarded.own)


def test_where_it_is_required_it_is_set_up_on_the_way_in_and_stays_on(cast, visitor, settings):
    settings.AGENTFLOW_REQUIRE_TWO_STEP = True
    address = sign_in(client := visitor(), cast.reviewer).url
    assert not is_in(client) and "been reset" in client.words(client.post(CODE, {"code": "123456"}))
    assert len(turn_on(client, address)[1]) == 10 and is_in(client)
    assert "is required here" in client.words(client.post("/two-step/off", follow=True))
    assert two_step.is_on(cast.reviewer)


def test_a_session_from_before_it_was_required_is_not_made_fresh_by_a_password(cast, visitor, settings):
    client, settings.AGENTFLOW_REQUIRE_TWO_STEP = visitor(cast.reviewer), True
    address = client.post("/sign-in/again/", {"password": PASSWORD, "next": "/away/"}).url
    assert address == "/sign-in/set-up/?next=%2Faway%2F" and not is_in(client)
    turn_on(client, address)
    assert is_in(client)
