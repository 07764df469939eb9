"""One-time codes and recovery codes, on django-allauth's authenticators. Their secrets are stored in boxes."""

import base64
import unicodedata

from allauth.mfa.adapter import DefaultMFAAdapter
from allauth.mfa.models import Authenticator
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal import auth as totp
from django.db import connection, transaction
from django.db.models import QuerySet
from django.utils.crypto import constant_time_compare

from agentflow.accounts import changes, people
from agentflow.accounts.models import Account
from audit import journals
from audit.encryption import keys
from audit.encryption.cipher import Cipher

BY_APP, BY_RECOVERY_CODE = "a password and a code", "a password and a recovery code"
_PLACE = "two-step secret"


class WrongCode(Exception):
    """The message is for the person who typed it."""


class Adapter(DefaultMFAAdapter):  # type: ignore[misc]
    def encrypt(self, text: str) -> str:
        return Cipher(keys.derived(_PLACE)).encrypt(text.encode(), _PLACE).hex()

    def decrypt(self, encrypted_text: str) -> str:
        return Cipher(keys.derived(_PLACE)).decrypt(bytes.fromhex(encrypted_text), _PLACE).decode()

    def get_totp_label(self, user: Account) -> str:
        return user.username


def is_on(account: Account) -> bool:
    return _of(account).filter(type=Authenticator.Type.TOTP).exists()


def recovery_codes_left(account: Account) -> int:
    stored = _of(account).filter(type=Authenticator.Type.RECOVERY_CODES).first()
    return len(RecoveryCodes(stored).get_unused_codes()) if stored else 0


def new_secret() -> str:
    """In a box, to wait in a session until its first code is typed."""
    return Adapter().encrypt(totp.generate_totp_secret())


def for_an_app(account: Account, boxed_secret: str) -> dict[str, str]:
    """The secret as a picture to scan, and as a key to type."""
    adapter = Adapter()
    secret = adapter.decrypt(boxed_secret)
    drawing = adapter.build_totp_svg(adapter.build_totp_url(account, secret))
    return {
        "picture": f"data:image/svg+xml;base64,{base64.b64encode(drawing.encode()).decode()}",
        "key": _in_fours(secret),
    }


@transaction.atomic
def turn_on(account: Account, boxed_secret: str, code: str) -> list[str]:
    """Gives the recovery codes, which are never shown again. The sessions that a password alone began end."""
    people.hold_session(account)
    _lock(account)
    if is_on(account):
        raise WrongCode("Two-step sign-in has been turned on meanwhile, with another key.")
    _spend(totp.TOTP.activate(account, Adapter().decrypt(boxed_secret)).instance, _digits(code))
    codes = _replace_recovery_codes(account)
    with changes.by(account.username, "by turning on two-step sign-in"):
        people.end_sessions(account)
    journals.record(journals.of(account), "two_step.on", actor=account.username)
    return codes


@transaction.atomic
def new_recovery_codes(account: Account) -> list[str]:
    """There are none if two-step sign-in is off."""
    _lock(account)
    if not is_on(account):
        return []
    codes = _replace_recovery_codes(account)
    journals.record(journals.of(account), "two_step.new_codes", actor=account.username)
    return codes


@transaction.atomic
def turn_off(account: Account, actor: str) -> bool:
    """Says whether it was on."""
    _lock(account)
    if was_on := bool(_of(account).delete()[0]):
        journals.record(journals.of(account), "two_step.off", actor=actor, about=account.username)
    return was_on


@transaction.atomic
def reset(account: Account, actor: str) -> bool:
    """Says whether it was on. The account's sessions end too, since a lost phone may hold one."""
    if was_on := turn_off(account, actor):
        people.end_sessions(account)
    return was_on


@transaction.atomic
def spend(account: Account, code: str) -> str:
    """Use a code of either kind up, and give the way in that it was."""
    _lock(account)
    stored, digits = {each.type: each for each in _of(account)}, _digits(code)
    recovery = stored.get(Authenticator.Type.RECOVERY_CODES)
    if recovery and RecoveryCodes(recovery).validate_code(digits):
        return BY_RECOVERY_CODE
    if Authenticator.Type.TOTP not in stored:
        raise WrongCode("Two-step sign-in has been reset. Sign in from the start.")
    _spend(stored[Authenticator.Type.TOTP], digits)
    return BY_APP


def _spend(app: Authenticator, digits: str) -> None:
    """allauth remembers used codes in Django's cache, which is each process's own. This remembers them on the row."""
    secret = Adapter().decrypt(app.data["secret"])
    for counter in totp.yield_hotp_counters_from_time():
        if constant_time_compare(digits, totp.format_hotp_value(totp.hotp_value(secret, counter))):
            if counter <= app.data.get("counter", 0):
                raise WrongCode("That code has been used. Wait for your app to show the next one.")
            app.data["counter"] = counter
            app.save(update_fields=["data"])
            return
    raise WrongCode("That code is not right. Type the one that your app shows now, and check your phone's clock.")


def _replace_recovery_codes(account: Account) -> list[str]:
    _of(account).filter(type=Authenticator.Type.RECOVERY_CODES).delete()
    return [_in_fours(code) for code in RecoveryCodes.activate(account).get_unused_codes()]


def _of(account: Account) -> QuerySet[Authenticator]:
    found: QuerySet[Authenticator] = Authenticator.objects.filter(user_id=account.pk)
    return found


def _lock(account: Account) -> None:
    people.locked(account.pk)
    # Or else a trigger records what follows as a change that was made behind our back.
    with connection.cursor() as cursor:
        cursor.execute("SELECT set_config('agentflow.two_step', 'recorded', true)")


def _digits(typed: str) -> str:
    """People paste spaces and dashes, and some keyboards have digits of their own."""
    return "".join(str(unicodedata.decimal(each)) for each in typed if each.isdecimal())


def _in_fours(text: str) -> str:
    return " ".join(text[start : start + 4] for start in range(0, len(text), 4))
