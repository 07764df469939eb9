"""The commands that change how an account signs in."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings

from agentflow.accounts import changes, people
from agentflow.accounts.models import Account
from agentflow.signin import identities, two_step
from agentflow.site.errors import SetupError


@contextmanager
def _named(options: Namespace) -> Iterator[Account]:
    try:
        with changes.by(people.OWNER, "on the command line"):
            yield people.find(options.name)
    except (people.AccountError, identities.NotAdmitted) as error:
        raise SetupError(str(error)) from None


def reset_two_step(options: Namespace) -> None:
    with _named(options) as account:
        was_on = two_step.reset(account, people.OWNER)
    print(f"Two-step sign-in {'is reset' if was_on else 'was not on'} for {account.username}.")


def connect(options: Namespace) -> None:
    if settings.AGENTFLOW_OIDC is None:
        raise SetupError(
            "There is no provider to connect to: set the AGENTFLOW_OIDC_ variables, as the server has them."
        )
    with _named(options) as account:
        identities.connect(settings.AGENTFLOW_OIDC, account, options.subject, people.OWNER)
    print(f"{account.username} now signs in through {settings.AGENTFLOW_OIDC.issuer}, and has no password.")


def disconnect(options: Namespace) -> None:
    with _named(options) as account:
        identities.disconnect(account)
    print(f"{account.username} is a local account. Give it a password with: agentflow user password {account.username}")
