import base64
import hashlib
import os
import time
from argparse import Namespace
from unittest import mock
from urllib.parse import parse_qs, urlsplit

import jwt
import pytest
import requests
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from django.contrib.auth.models import Group
from django.db import connection

from agentflow.accounts import people, tokens
from agentflow.accounts.models import Account
from agentflow.accounts.roles import roles_of
from agentflow.cli.commands import accounts, signing_in
from agentflow.signin import identities
from agentflow.site.configuration import sign_in_settings
from agentflow.site.errors import SetupError
from approvals.access import groups_of
from audit.access import signed_in_at
from audit.verification import verify
from tests.signin.ways_in import everything_stored, history, is_in, sign_in
from tests.support import policy
from tests.support.cast import PASSWORD
from tests.support.identity import CALLBACK, identity_provider
from tests.support.requests import change
from tests.support.waiting import together

ADA = {"preferred_username": "sample-ada", "email": "ada@example.com", "groups": ["finance", "legal"]}
DISCOVERY = "/.well-known/openid-configuration"
NEEDED = {"ISSUER": "https://id.example.com", "CLIENT_ID": "sample", "CLIENT_SECRET": "sample"}
SHORT_SECRET = pytest.mark.filterwarnings("ignore:The HMAC key is")


@pytest.fixture(scope="module")
def provider():
    with identity_provider() as running:
        yield running


def read_settings(variables=(), **ours):
    with mock.patch.dict(os.environ, {**dict(variables), **{f"AGENTFLOW_OIDC_{k}": v for k, v in ours.items()}}):
        return sign_in_settings.provider()


class SignOn:
    def __init__(self, provider, settings, visitor):
        self.provider, self._settings, self._visitor = provider, settings, visitor
        self._variables = provider.variables(settings.AGENTFLOW_URL)
        provider.behave()
        self.configure()

    def configure(self, **ours):
        self._settings.AGENTFLOW_OIDC = read_settings(self._variables, **ours)

    def leave(self, client, subject, typed):
        """As far as the address to which the provider sends the browser back."""
        address = client.post("/sign-in/oidc/", typed)["Refresh"].partition("url=")[2]
        answer = self.provider.http.post(address, data={"sub": subject})
        assert answer.is_redirect, answer.text
        back = answer.headers["location"]
        assert back.startswith(self._settings.AGENTFLOW_URL + CALLBACK)
        return back.removeprefix(self._settings.AGENTFLOW_URL)

    def __call__(self, subject="ada-1", client=None, typed=(), **claims):
        self.provider.enrol(subject, **ADA | claims)
        client = client or self._visitor()
        return client.get(self.leave(client, subject, dict(typed)))


@pytest.fixture
def sign_on(provider, settings, visitor):
    return SignOn(provider, settings, visitor)


def standing(name="sample-ada"):
    account = people.find(name)
    return roles_of(account), groups_of(account)


def why(answer):
    assert answer.status_code in (403, 502) and not is_in(answer.client)
    return answer.client.words(answer)


def test_a_first_sign_in_makes_an_account_with_its_groups_and_no_role(sign_on, provider):
    answer = sign_on(typed={"next": "/two-step/"}, nickname="CLAIM-MARKER")
    assert answer.url == "/two-step/" and "no role yet" in answer.client.read("/password/")
    assert standing() == ([], ["finance", "legal"]) and people.find("sample-ada").email == "ada@example.com"
    assert history() == ["system connected sample-ada to single sign-on", "sample-ada signed in with single sign-on"]
    assert 11 * 3600 < answer.client.session.get_expiry_age() <= 12 * 3600
    assert "CLAIM-MARKER" not in everything_stored()
    proof = hashlib.sha256(provider.asked["/oauth2/token"]["code_verifier"].encode()).digest()
    assert provider.asked["/oauth2/authorize"]["code_challenge"] == base64.urlsafe_b64encode(proof).decode().rstrip("=")
    verify()


def test_it_leads_to_no_other_site(sign_on):
    assert sign_on(typed={"next": "//example.com"}).url == "/"


def test_groups_follow_the_claim_and_an_admins_roles_stay(sign_on):
    sign_on()
    change(people.find("sample-ada"), roles=["reviewer"])
    sign_on(preferred_username="sample-renamed", email="other@example.com", groups=["legal", "/it", "legal"])
    assert standing() == (["reviewer"], ["/it", "legal"]) and Account.objects.get().email == "ada@example.com"
    sign_on(groups=None)
    assert standing() == (["reviewer"], [])


def test_no_group_at_the_provider_is_a_role_by_its_name(sign_on):
    sign_on(groups=["role:admin", "admin", "", "x" * 200, "a\0b", {"name": "finance"}, True])
    assert standing() == ([], ["admin"])


def test_roles_and_groups_can_be_mapped_from_any_claim(sign_on):
    sign_on.configure(
        ROLES="reviewer=staff; admin=root; reviewer=temps",
        ROLES_CLAIM="realm_access.roles",
        GROUPS="finance=cn=Finance,ou=Teams",
        GROUPS_CLAIM="https://example.com/teams",
    )
    sign_on(realm_access={"roles": ["temps"]}, **{"https://example.com/teams": "cn=Finance,ou=Teams"})
    assert standing() == (["reviewer"], ["finance"])


def test_admins_keep_the_groups_if_there_is_no_claim_for_them(sign_on):
    sign_on.configure(GROUPS_CLAIM="none")
    sign_on()
    change(people.find("sample-ada"), groups=["board"])
    sign_on()
    assert standing() == ([], ["board"])


def test_without_a_mapped_role_nobody_gets_in_and_no_second_admin_delays_the_loss(cast, sign_on):
    sign_on.configure(ROLES="reviewer=finance")
    assert "gives you no role" in why(sign_on(groups=["legal"])) and not Account.objects.exists()
    assert sign_on().client.get("/inbox/").status_code == 200
    token = tokens.issue(people.find("sample-ada"))
    policy.enact(second_admin=bool(cast.admin and people.add("sample-second-admin", ["admin"])))
    assert "gives you no role" in why(sign_on(groups=["legal"]))
    assert roles_of(tokens.account_for(token)) == []


@pytest.mark.parametrize("name", ["sample-admin", "SAMPLE-ADMIN", "ｓａｍｐｌｅ-admin", "system", "Owner"])
def test_a_name_never_takes_an_account_over(cast, sign_on, name):
    admin = cast.admin
    assert "is taken" in why(sign_on(preferred_username=name))
    assert Account.objects.get() == admin and not people.has_a_provider(admin)


@pytest.mark.parametrize(("name", "email"), [("sample-local", "Ada@example.com"), ("ada@example.com", "")])
def test_an_address_neither_takes_an_account_over_nor_gives_its_person_a_second_vote(sign_on, name, email):
    local = people.add(name, ["reviewer"], email=email, password=PASSWORD)
    people.add("sample-adas-agent", ["agent"], email="ada@example.com")
    assert "address ada@example.com is taken" in why(sign_on(email_verified=True))
    change(local, is_active=False)
    assert sign_on().wsgi_request.user.username == "sample-ada" and not people.has_a_provider(local)


def test_the_same_subject_at_another_issuer_is_someone_else(sign_on, settings, visitor):
    sign_on()
    with identity_provider() as other:
        assert "is taken" in why(SignOn(other, settings, visitor)())


@pytest.mark.parametrize(
    ("claims", "name", "email"),
    [
        ({"preferred_username": "Sample O'Brien\0"}, "Sample-O-Brien-", "ada@example.com"),
        ({"preferred_username": " ", "email_verified": False}, "ada@example.com", ""),
        ({"preferred_username": None, "email": None}, "s" * 150, ""),
    ],
)
def test_any_claims_give_a_usable_name(sign_on, claims, name, email):
    assert sign_on("s" * 191, **claims).status_code == 302
    assert list(Account.objects.values_list("username", "email")) == [(name, email)]


def test_two_first_sign_ins_at_once_make_one_account(sign_on, settings):
    claims = ADA | {"sub": "ada-1"}
    admitted = together(*[lambda: identities.admit(settings.AGENTFLOW_OIDC, claims)] * 4)
    assert admitted == [Account.objects.get()] * 4


def test_an_account_that_is_switched_off_stays_out(sign_on):
    sign_on()
    change(people.find("sample-ada"), is_active=False)
    assert "switched off" in why(sign_on(groups=["board"]))
    assert standing() == ([], ["finance", "legal"]) and history()[-1] == "A sign-in as sample-ada failed"


def test_a_providers_account_takes_no_password(sign_on, visitor):
    sign_on()
    for link, said in [(False, "user disconnect"), (True, "has no password here")]:
        with pytest.raises(SetupError, match=said):
            accounts.set_password(Namespace(name="sample-ada", link=link, password_stdin=False))
    account = people.find("sample-ada")
    account.set_password(PASSWORD)
    account.save()
    sign_in(client := visitor(), account)
    assert not is_in(client)


def test_the_owner_connects_a_local_account_and_takes_it_back(cast, sign_on, visitor):
    before = visitor(cast.reviewer)
    signing_in.connect(Namespace(name="sample-reviewer", subject="ada-1"))
    connected = sign_on().client
    assert (is_in(before), is_in(connected)) == (False, True)
    assert standing("sample-reviewer") == (["reviewer"], ["finance", "legal"])
    with pytest.raises(SetupError, match="already signs in as sample-reviewer"):
        signing_in.connect(Namespace(name=cast.admin.username, subject="ada-1"))
    signing_in.disconnect(Namespace(name="sample-reviewer"))
    people.set_password(people.find("sample-reviewer"), PASSWORD)
    assert not is_in(connected) and sign_in(visitor(), cast.reviewer).status_code == 302


def test_an_answer_is_good_once_and_only_in_the_browser_that_asked(sign_on, visitor):
    own, other = visitor(), visitor()
    back = sign_on.leave(own, "ada-1", {})
    assert "another browser" in why(other.get(back)) and history() == []
    assert [own.get(back).status_code for _ in range(2)] == [302, 403]


def test_a_code_from_another_sign_in_is_refused(sign_on, visitor):
    own = visitor()
    stolen, state = (parse_qs(urlsplit(sign_on.leave(each, "ada-1", {})).query) for each in (visitor(), own))
    assert "made for another sign-in" in why(own.get(CALLBACK, {"code": stolen["code"], "state": state["state"]}))


def test_cancelling_at_the_provider_is_told(sign_on, visitor):
    client = visitor()
    address = client.post("/sign-in/oidc/")["Refresh"]
    state = parse_qs(urlsplit(address.partition("url=")[2]).query)["state"]
    assert "was cancelled" in why(client.get(CALLBACK, {"error": "access_denied", "state": state}))


@pytest.mark.parametrize(
    ("amended", "claims", "said"),
    [
        ({}, {"aud": "another-client"}, "InvalidAudienceError"),
        ({}, {"iss": "https://other.example.com"}, "InvalidIssuerError"),
        ({}, {"exp": 1}, "ExpiredSignatureError"),
        ({}, {"azp": "another-client"}, "made for another sign-in"),
        ({"/userinfo": {"sub": "someone-else"}}, {}, "do not name one person"),
        ({"/oauth2/token": {"id_token": None}}, {}, "no ID token"),
    ],
)
def test_a_wrong_id_token_lets_nobody_in(sign_on, provider, amended, claims, said):
    provider.amended = amended
    assert said in why(sign_on(**claims)) and not Account.objects.exists()
    assert history() == ["A sign-in as someone unknown failed"]


@SHORT_SECRET
def test_an_id_token_without_an_expiry_is_refused(sign_on, provider, settings, visitor):
    back = sign_on.leave(client := visitor(), "ada-1", {})
    claims = {"iss": provider.issuer, "aud": settings.AGENTFLOW_OIDC.client_id, "sub": "ada-1"}
    claims["nonce"] = provider.asked["/oauth2/authorize"]["nonce"]
    provider.amended = {"/oauth2/token": {"id_token": jwt.encode(claims, settings.AGENTFLOW_OIDC.client_secret)}}
    assert "never expires" in why(client.get(back))


@pytest.fixture
def signed_with(sign_on, provider, settings, visitor):
    """Signs in with an ID token that is right in all but, perhaps, its signature."""

    def sign_in(key, algorithm, published=None):
        provider.enrol("ada-1", **ADA)
        back = sign_on.leave(client := visitor(), "ada-1", {})
        claims = {"iss": provider.issuer, "aud": settings.AGENTFLOW_OIDC.client_id, "sub": "ada-1"}
        claims |= {"nonce": provider.asked["/oauth2/authorize"]["nonce"], "exp": time.time() + 60}
        provider.amended = {"/oauth2/token": {"id_token": jwt.encode(claims, key, algorithm)}}
        provider.amended |= {"/jwks": {"keys": published}} if published else {}
        return client.get(back)

    return sign_in


@SHORT_SECRET
def test_an_id_token_that_the_provider_did_not_sign_lets_nobody_in(signed_with):
    assert "signature" in why(signed_with(rsa.generate_private_key(65537, 2048), "RS256"))
    assert "signature" in why(signed_with("another sample secret" * 2, "HS256"))
    assert "not signed" in why(signed_with(None, "none"))
    assert not Account.objects.exists()


@SHORT_SECRET
def test_any_published_signing_key_or_the_clients_secret_may_sign_it(signed_with, settings):
    keys = [ec.generate_private_key(ec.SECP256R1()) for _ in range(2)]
    older, newer = (jwt.algorithms.ECAlgorithm.to_jwk(each.public_key(), as_dict=True) for each in keys)
    assert "signature" in why(signed_with(keys[1], "ES256", [older, newer | {"use": "enc"}]))
    assert is_in(signed_with(keys[1], "ES256", [{"kty": "a later kind"}, older, newer]).client)
    assert is_in(signed_with(settings.AGENTFLOW_OIDC.client_secret, "HS256").client)


def test_an_id_token_for_several_clients_must_say_that_it_was_given_to_this_one(sign_on, settings):
    ours = settings.AGENTFLOW_OIDC.client_id
    assert "made for another sign-in" in why(sign_on(aud=[ours, "another-client"]))
    assert is_in(sign_on(aud=[ours, "a-project"], azp=ours).client)


def test_a_provider_that_is_set_up_wrongly_is_explained(sign_on, provider, visitor):
    sign_on.configure(CLIENT_SECRET="SECRET-MARKER")
    assert "check the client's id and secret" in why(sign_on())
    provider.amended = {DISCOVERY: {"issuer": "https://id.example.com"}}
    assert "calls itself https://id.example.com" in why(visitor().post("/sign-in/oidc/"))
    provider.amended = {DISCOVERY: {"token_endpoint": "http://id.example.com/token"}}
    assert "does not use https" in why(visitor().post("/sign-in/oidc/"))
    provider.amended = {DISCOVERY: {"jwks_uri": "http://id.example.com/keys"}}
    assert "does not use https" in why(visitor().post("/sign-in/oidc/"))
    provider.amended = {DISCOVERY: {"issuer": None}}
    assert "not OpenID Connect" in why(visitor().post("/sign-in/oidc/"))
    sign_on.configure(ISSUER=provider.issuer + "/nothing")
    assert "cannot be reached (it answered 404)" in why(visitor().post("/sign-in/oidc/"))


def test_an_endpoint_may_have_a_query(sign_on, provider):
    provider.amended = {DISCOVERY: {"authorization_endpoint": provider.issuer + "/oauth2/authorize?policy=staff"}}
    assert sign_on().status_code == 302 and provider.asked["/oauth2/authorize"]["policy"] == "staff"


def age_of(answer):
    moment = signed_in_at(answer.client.get("/two-step/").wsgi_request)
    return moment and round((time.time() - moment.timestamp()) / 3600)


def test_a_session_is_only_as_fresh_as_the_provider_says(sign_on, provider):
    for ago, hours in [(None, None), (7200, 2), (-7200, None), (0, 0)]:
        provider.signed_in_ago = ago
        assert age_of(sign_on()) == hours


@pytest.mark.parametrize(
    ("ago", "subject", "said"),
    [(7200, "ada-1", "did not ask you"), (None, "ada-1", "does not say when"), (0, "bo-1", "as someone else")],
)
def test_signing_in_again_counts_only_if_the_same_person_really_did(sign_on, provider, ago, subject, said):
    sign_on("bo-1", preferred_username="sample-bo", email="bo@example.com")
    provider.signed_in_ago = 7200
    client, provider.signed_in_ago = sign_on().client, ago
    refused = sign_on(subject, client, {"again": "1"})
    assert said in client.words(refused) and age_of(refused) == 2
    assert provider.asked["/oauth2/authorize"].items() >= {"prompt": "login", "max_age": "0"}.items()

    provider.signed_in_ago = 0
    assert age_of(sign_on("ada-1", client, {"again": "1"})) == 0
    assert history()[-2:] == ["A sign-in as sample-ada failed", "sample-ada signed in again with single sign-on"]


@pytest.mark.parametrize(
    ("ours", "said"),
    [
        ({"CLIENT_SECRET": " "}, "also needs AGENTFLOW_OIDC_CLIENT_SECRET"),
        ({"ISSUER": "http://id.example.com"}, "must be an https address"),
        ({"ISSUER": "id.example.com"}, "must be an https address"),
        ({"ROLE": "admin=root"}, "no setting AGENTFLOW_OIDC_ROLE"),
        ({"ROLES": "admins"}, "takes pairs"),
        ({"ROLES": "agent=bots"}, "a person's roles are"),
        ({"GROUPS": "role:admin=root"}, "without ':'"),
        ({"ROLES_CLAIM": "roles"}, "needs AGENTFLOW_OIDC_ROLES"),
    ],
)
def test_a_wrong_setting_is_named(ours, said):
    with pytest.raises(SetupError, match=said):
        read_settings(**NEEDED | ours)


def test_settings_are_read_as_people_write_them():
    read = read_settings(**NEEDED | {"ISSUER": f" https://id.example.com{DISCOVERY}", "SCOPES": "email, groups"})
    assert (read.issuer, read.scopes) == ("https://id.example.com", ("openid", "email", "groups"))
    assert read_settings() is None and "secret" not in repr(read)


def test_a_stranger_who_leaves_for_the_provider_gets_only_a_short_session(cast, sign_on, visitor):
    clients = visitor(), visitor(cast.reviewer)
    for client in clients:
        client.post("/sign-in/oidc/")
    assert [client.session.get_expiry_age() <= 15 * 60 for client in clients] == [True, False]


def test_nobody_holds_a_connection_to_the_database_while_waiting_for_the_provider(sign_on, monkeypatch):
    held, send = [], requests.Session.send

    def noting(*given, **named):
        held.append(connection.connection is not None)
        return send(*given, **named)

    monkeypatch.setattr(requests.Session, "send", noting)
    assert is_in(sign_on().client) and set(held) == {False}


def test_a_sign_in_gives_back_no_role_that_is_taken_meanwhile(sign_on, monkeypatch):
    sign_on()
    change(account := people.find("sample-ada"), roles=["reviewer"])
    create = Group.objects.bulk_create

    def as_an_approval_commits(*given, **named):
        account.groups.remove(Group.objects.get(name="role:reviewer"))
        return create(*given, **named)

    monkeypatch.setattr(Group.objects, "bulk_create", as_an_approval_commits)
    sign_on()
    assert standing() == ([], ["finance", "legal"])


def test_someone_with_nothing_to_be_called_by_is_refused(database):
    with pytest.raises(identities.NotAdmitted, match="no name"):
        identities.admit(read_settings(**NEEDED), {"sub": " "})


def test_an_admin_whom_the_provider_has_left_alone_can_still_switch_someone_off(cast, sign_on):
    sign_on.configure(ROLES="admin=platform; auditor=legal")
    sign_on(groups=["platform"])
    assert cast.admin and cast.reviewer
    policy.enact(second_admin=True)
    sign_on(groups=["legal"])

    people.change(cast.reviewer, is_active=False, admin=cast.admin)

    assert not cast.reviewer.is_active
