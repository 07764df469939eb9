"""Keeping credentials, and handing them to the calls that may have them."""

import os
from collections.abc import Mapping

from django.db import transaction

from agentflow.engine import lineage
from agentflow.engine.models import Credential, Effect
from agentflow.engine.versions import catalog
from agentflow.workflow import credentials as named
from agentflow.workflow import redacting
from agentflow.workflow.actions import Action
from agentflow.workflow.errors import InvalidInput, TryAgain
from audit import clock
from audit.database.outages import DATABASE_LOST
from audit.encryption import keys
from audit.encryption.cipher import Unreadable
from audit.trails import Trail

LONGEST = 16_000


@transaction.atomic
def store(name: str, value: str, actor: str) -> None:
    """History gets the name alone."""
    if not named.is_name(name):
        raise InvalidInput({"name": f"A credential's name has {named.NAME_RULE}"})
    if problem := _why_unfit(value := _tidy(value)):
        raise InvalidInput({"value": problem})
    if not Credential.objects.filter(name=name).exists():
        new = Credential(name=name, title=f"Credential {name}")
        new.keyring = keys.new_keyring(new.id)
        new.keyring.save(force_insert=True)
        Credential.objects.bulk_create([new], ignore_conflicts=True)
    _change(Credential.objects.select_for_update(no_key=True).get(name=name), value, "credential.set", actor)


@transaction.atomic
def remove(name: str, actor: str) -> None:
    stored = Credential.objects.select_for_update(no_key=True).exclude(value_box=None)
    if not named.is_name(name) or (found := stored.filter(name=name).first()) is None:
        raise InvalidInput({"name": "No credential of that name is stored"})
    _change(found, None, "credential.removed", actor)


def watch_environment() -> None:
    """An author's code can read these without asking."""
    for variable, value in os.environ.items():
        if variable.startswith(named.VARIABLE_PREFIX):
            redacting.watch_for(_tidy(value))


def lend(effect: Effect, action: Action) -> Mapping[str, str]:
    """All at once, so that an action never stops halfway for want of one. The environment comes first.

    TryAgain is the one error that means "nothing happened" from a call, and no answer from a check.
    """
    try:
        return _values(effect, action)
    except (*DATABASE_LOST, Unreadable) as error:
        raise TryAgain(f"The credentials of {action.name} could not be read ({type(error).__name__}).") from None


def _values(effect: Effect, action: Action) -> Mapping[str, str]:
    run = effect.run if effect.undoes_id is None else lineage.maker_of(effect.undoes_id)
    granted = found[0].credentials if (found := catalog.route(run.workflow, run.version)) else ()
    if refusal := named.why_not_granted(action.name, action.credentials, run.workflow, granted):
        raise TryAgain(refusal)
    values = {name: _tidy(os.environ.get(named.variable_of(name), "")) for name in action.credentials}
    if unset := [name for name, value in values.items() if not value]:
        for stored in Credential.objects.filter(name__in=unset).exclude(value_box=None).select_related("keyring"):
            values[stored.name] = stored.cipher.read(stored.value_box, stored.place)
    for name, value in values.items():
        if not value:
            how = f"`agentflow credential set {name}`, or give the worker {named.variable_of(name)}"
            raise TryAgain(f"The credential {name!r} is not set. Run {how}.")
        if problem := _why_unfit(value):
            raise TryAgain(f"{named.variable_of(name)} cannot be used. {problem}.")
        redacting.watch_for(value)
    return values


def _change(credential: Credential, value: str | None, kind: str, actor: str) -> None:
    trail = Trail(credential, clock.now())
    credential.value_box = None if value is None else credential.cipher.write(value, credential.place)
    credential.changed_at, credential.changed_by = trail.now, actor
    trail.append(kind, actor=actor, about=credential.name)
    trail.save()


def _tidy(value: str) -> str:
    """As it was pasted, or saved on Windows."""
    return value.removeprefix("\ufeff").replace("\r\n", "\n").strip()


def _why_unfit(value: str) -> str | None:
    if not redacting.SHORTEST <= len(value) <= LONGEST:
        return f"A credential has {redacting.SHORTEST} to {LONGEST:,} characters, so that it can be found and hidden"
    return "A credential is text, with no NUL" if "\0" in value else None
