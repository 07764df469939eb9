"""A real OpenID provider on loopback, and an authenticator app that shares no code with the server."""

import base64
import logging
import os
import threading
import time
from contextlib import contextmanager
from unittest import mock

import flask
import httpx
import oidc_provider_mock
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from oidc_provider_mock._storage import AuthorizationCode
from werkzeug.serving import make_server

CALLBACK = "/sign-in/oidc/callback/"


def code_for(key, steps=0):
    """What an app with this key shows, so many half-minutes from now."""
    secret = base64.b32decode(key.replace(" ", ""))
    return TOTP(secret, 6, SHA1(), 30).generate(time.time() + 30 * steps).decode()


class IdentityProvider:
    def __init__(self):
        app = oidc_provider_mock.app(require_client_registration=True, require_nonce=True)
        app.after_request(self._watch)
        self.server = make_server("127.0.0.1", 0, app, threaded=True)
        # To a browser this is another site than 127.0.0.1, as a real provider is.
        self.issuer = f"http://localhost:{self.server.server_port}"
        self.http = httpx.Client(base_url=self.issuer, trust_env=False)
        self.behave()

    def behave(self):
        self.asked = {}
        """By path, what the last request held."""
        self.amended = {}
        """By path, what to change in its JSON answers."""
        self.signed_in_ago = 0
        """Seconds. With None, it does not say."""

    def variables(self, site_url):
        """Registers a client, and gives the environment of a site that uses it."""
        client = self.http.post("/oauth2/clients", json={"redirect_uris": [site_url + CALLBACK]}).json()
        given = {"ISSUER": self.issuer, "CLIENT_ID": client["client_id"], "CLIENT_SECRET": client["client_secret"]}
        return {f"AGENTFLOW_OIDC_{name}": value for name, value in given.items()}

    def enrol(self, subject, **claims):
        self.http.put(f"/users/{subject}", json=claims).raise_for_status()

    def _watch(self, response):
        self.asked[flask.request.path] = flask.request.values.to_dict()
        # Its page names a style sheet on the internet.
        response.headers["Content-Security-Policy"] = "default-src 'none'; style-src 'unsafe-inline'"
        if changes := self.amended.get(flask.request.path):
            response.set_data(flask.json.dumps(response.get_json() | changes))
        return response

    def auth_time(self):
        return None if self.signed_in_ago is None else int(time.time() - self.signed_in_ago)


@contextmanager
def identity_provider():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    provider = IdentityProvider()
    with (
        mock.patch.dict(os.environ, AUTHLIB_INSECURE_TRANSPORT="1"),
        # It keeps no sessions, so it has no time of its own to give.
        mock.patch.object(AuthorizationCode, "get_auth_time", provider.auth_time),
        provider.http,
    ):
        serving = threading.Thread(target=provider.server.serve_forever, args=[0.05])
        serving.start()
        try:
            yield provider
        finally:
            provider.server.shutdown()
            serving.join()
