"""OpenID Connect's code flow. django-allauth speaks it, and this adds the checks that it leaves to its caller."""

import json
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import jwt
from allauth.socialaccount.adapter import get_adapter
from allauth.socialaccount.models import SocialApp
from allauth.socialaccount.providers.oauth2.client import OAuth2Error
from allauth.socialaccount.providers.openid_connect.provider import OpenIDConnectProvider
from allauth.socialaccount.providers.openid_connect.views import OpenIDConnectOAuth2Adapter
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured, PermissionDenied
from django.db import connection
from django.http import HttpRequest
from django.urls import reverse
from jwt.algorithms import HMACAlgorithm, get_default_algorithms
from requests import RequestException

from agentflow.signin.configuration import Provider, is_private_line
from agentflow.signin.identities import NotAdmitted
from audit import clock
from audit.text import for_column

_ID = "oidc"
_SKEW_SECONDS = 60
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "userinfo_endpoint", "jwks_uri")


class ProviderFault(NotAdmitted):
    """Something for whoever runs agentflow to mend, and not for the person."""


@dataclass(frozen=True)
class Errand:
    """What the browser was sent to the provider for. It waits in the session, and is good once."""

    then: str
    renewing: int | None
    """The account that is signing in again."""
    nonce: str
    sent_at: float
    verifier: str


@dataclass(frozen=True)
class Answer:
    claims: dict[str, Any]
    proved_at: datetime | None
    """When the person last proved themselves to the provider, if it says."""


class _Adapter(OpenIDConnectOAuth2Adapter):  # type: ignore[misc]
    """For the one provider of the settings. Any in allauth's own table is never looked at."""

    def __init__(self, request: HttpRequest, provider: Provider) -> None:
        super().__init__(request, _ID)
        self._issuer = provider.issuer
        options = {"server_url": provider.issuer, "oauth_pkce_enabled": True, "scope": provider.scopes}
        self.app = SocialApp(
            provider_id=_ID, client_id=provider.client_id, secret=provider.client_secret, settings=options
        )
        self._provider = OpenIDConnectProvider(request, self.app)
        self._provider.get_oauth2_adapter = lambda request: self

    def get_provider(self) -> Any:
        return self._provider

    def get_callback_url(self, request: HttpRequest, app: SocialApp) -> str:
        return f"{settings.AGENTFLOW_URL}{reverse('sign-on-return')}"

    def discover(self) -> None:
        # Or a few people who wait for a slow provider would hold every connection of the pool.
        connection.close()
        found = self.openid_config
        if (issuer := found["issuer"]).rstrip("/") != self._issuer:
            raise ProviderFault(f"The provider calls itself {for_column(issuer)}: set AGENTFLOW_OIDC_ISSUER to that.")
        if not all(is_private_line(found[name]) for name in _ENDPOINTS if name in found):
            raise ProviderFault("The provider names an endpoint that does not use https.")
        self.app.settings["fetch_userinfo"] = "userinfo_endpoint" in found
        if "token_endpoint_auth_methods_supported" not in found:
            # The standard's default, which is not allauth's.
            self.app.settings["token_auth_method"] = "client_secret_basic"

    def published_keys(self) -> list[dict[str, Any]]:
        """Fetched for each sign-in, so that a new key works at once, and one that is withdrawn no longer does."""
        with get_adapter().get_requests_session() as session:
            answer = session.get(self.openid_config["jwks_uri"])
        answer.raise_for_status()
        return [each for each in answer.json()["keys"] if each.get("use", "sig") == "sig"]


def depart(request: HttpRequest, provider: Provider, then: str, renewing: int | None) -> str:
    """The address at the provider to which the browser goes."""
    adapter, nonce = _Adapter(request, provider), secrets.token_urlsafe(32)
    asked = {"nonce": nonce} | ({} if renewing is None else {"prompt": "login", "max_age": "0"})
    errand = {"then": then, "renewing": renewing, "nonce": nonce, "sent_at": time.time()}
    with _explaining():
        adapter.discover()
        address: str = adapter.get_provider().redirect(request, "login", data=errand, auth_params=asked).url
    # allauth adds a second question mark to an endpoint that has a query of its own.
    endpoint = adapter.authorize_url
    return address.replace(f"{endpoint}?", f"{endpoint}&", 1) if "?" in endpoint else address


def errand_of(request: HttpRequest, provider: Provider) -> Errand | None:
    """None unless this very browser was sent, in the last ten minutes, and has not come back before."""
    try:
        state = _Adapter(request, provider).get_provider().unstash_redirect_state(request, request.GET.get("state", ""))
    except PermissionDenied:
        return None
    return Errand(**state["data"], verifier=state["pkce_code_verifier"])


def answer_to(request: HttpRequest, provider: Provider, errand: Errand) -> Answer:
    if "error" in request.GET or "code" not in request.GET:
        if (error := for_column(request.GET.get("error", "nothing"), 60)) == "access_denied":
            raise NotAdmitted("The sign-in was cancelled, or the provider does not let you use agentflow.")
        raise ProviderFault(f"The provider answered: {error}.")
    adapter = _Adapter(request, provider)
    with _explaining():
        adapter.discover()
        client = adapter.get_client(request, adapter.app)
        tokens = adapter.get_access_token_data(request, adapter.app, client, pkce_code_verifier=errand.verifier)
        if not tokens.get("id_token"):
            raise ProviderFault("The provider sent no ID token.")
        _check_signature(tokens["id_token"], adapter, provider)
        said = adapter.complete_login(request, adapter.app, adapter.parse_token(tokens), response=tokens)
        token, profile = said.account.extra_data["id_token"], said.account.extra_data.get("userinfo")
        _check_id_token(token, provider, errand)
        if not isinstance(token["sub"], str) or (profile and profile["sub"] != token["sub"]):
            raise ProviderFault("The provider's ID token and its profile do not name one person.")
        return Answer({**(profile or {}), **token}, _proved_at(token.get("auth_time"), errand))


def _check_signature(id_token: str, adapter: _Adapter, provider: Provider) -> None:
    """allauth skips this for a token from the token endpoint. Its own check needs a `kid`, and knows no HMAC."""
    name = jwt.get_unverified_header(id_token).get("alg")
    if name == "none" or (algorithm := get_default_algorithms().get(str(name))) is None:
        raise ProviderFault("The provider's ID token is not signed in a known way: have it use RS256.")
    # An HMAC's key is the client's secret (OpenID Connect Core 10.1), and never anything that is published.
    is_shared = isinstance(algorithm, HMACAlgorithm)
    keys: list[Any] = [provider.client_secret] if is_shared else adapter.published_keys()
    for key in keys:
        # A key of another kind, or for another algorithm, raises too.
        with suppress(jwt.PyJWTError, ValueError):
            jwt.PyJWS().decode(id_token, key if is_shared else algorithm.from_jwk(json.dumps(key)), [str(name)])
            return
    raise ProviderFault("The signature of the provider's ID token fits none of its keys.")


def _check_id_token(token: dict[str, Any], provider: Provider, errand: Errand) -> None:
    """The rest of OpenID Connect Core 3.1.3.7. allauth lets a token have other audiences, and no expiry."""
    if "exp" not in token:
        raise ProviderFault("The provider's ID token never expires.")
    ours = provider.client_id
    is_ours = token["azp"] == ours if "azp" in token else token["aud"] in (ours, [ours])
    if not is_ours or token.get("nonce") != errand.nonce:
        raise ProviderFault("The provider's ID token was made for another sign-in.")


def _proved_at(auth_time: object, errand: Errand) -> datetime | None:
    """On the database's clock, by its age."""
    now = time.time()
    moment = auth_time if isinstance(auth_time, int | float) and 0 < auth_time <= now + _SKEW_SECONDS else None
    if errand.renewing is not None:
        if moment is None:
            raise ProviderFault("The provider does not say when you signed in: its ID token needs a true auth_time.")
        if moment < errand.sent_at - _SKEW_SECONDS:
            raise ProviderFault("The provider did not ask you to sign in again. Sign out there, and try once more.")
        moment = max(moment, errand.sent_at)
    return None if moment is None else clock.now() - timedelta(seconds=max(now - moment, 0))


@contextmanager
def _explaining() -> Iterator[None]:
    """The library's own messages can quote tokens, so none is passed on."""
    try:
        yield
    except OAuth2Error as error:
        if error.__cause__:
            why = type(error.__cause__).__name__
            raise ProviderFault(f"The provider's ID token is not valid here ({why}).") from None
        raise ProviderFault("The provider refused to complete the sign-in: check the client's id and secret.") from None
    except jwt.PyJWTError as error:
        raise ProviderFault(f"The provider's ID token is not valid here ({type(error).__name__}).") from None
    except ImproperlyConfigured:
        raise ProviderFault("The provider's subject for you is too long to store.") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ProviderFault("The provider's answer is not OpenID Connect: check AGENTFLOW_OIDC_ISSUER.") from None
    except RequestException as error:
        why = type(error).__name__ if error.response is None else f"it answered {error.response.status_code}"
        raise ProviderFault(f"The provider cannot be reached ({why}).") from None
