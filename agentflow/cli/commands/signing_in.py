"""The commands that change how an account signs in."""

from argparse import Namespace

from django.conf import settings

from agentflow.accounts import people
from agentflow.cli.caller import as_owner
from agentflow.signin import identities, two_step
from agentflow.site.errors import SetupError


def reset_two_step(options: Namespace) -> None:
    with as_owner():
        account = people.find(options.name)
        was_on = two_step.reset(account, people.OWNER)
    print(f"Two-step sign-in {'is reset' if was_on else 'was not on'} for {account.username}.")


def connect(options: Namespace) -> None:
    if settings.AGENTFLOW_OIDC is None:
        raise SetupError(
            "There is no provider to connect to: set the AGENTFLOW_OIDC_ variables, as the server has them."
        )
    with as_owner():
        account = people.find(options.name)
        identities.connect(settings.AGENTFLOW_OIDC, account, options.subject, people.OWNER)
    print(f"{account.username} now signs in through {settings.AGENTFLOW_OIDC.issuer}, and has no password.")


def disconnect(options: Namespace) -> None:
    with as_owner():
        account = people.find(options.name)
        identities.disconnect(account)
    print(f"{account.username} is a local account. Give it a password with: agentflow user password {account.username}")
