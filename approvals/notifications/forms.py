"""What an admin sets of channels and people, and what each person chooses."""

import base64
import functools
import re
from typing import Any, ClassVar
from urllib.parse import urlsplit
from zoneinfo import available_timezones

from django import forms
from django.core.validators import RegexValidator

from approvals.notifications import slack
from approvals.notifications.channels import SECRETS
from approvals.notifications.clicks import MEMBER_ID
from approvals.notifications.models import Channel, Contact, Medium

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_PRINTABLE = RegexValidator(r"\A[ -~]*\Z", "Use only unaccented letters, digits and punctuation.")


def _secret(label: str, help_text: str = "") -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": "new-password"})
    return forms.CharField(
        label=label, help_text=help_text, required=False, max_length=500, widget=widget, validators=[_PRINTABLE]
    )


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        (parts.hostname or "").encode("idna")
        is_whole = parts.hostname and parts.port != 0 and "@" not in parts.netloc and re.fullmatch(r"[!-~]+", url)
    except ValueError:
        is_whole = None
    if not is_whole:
        raise forms.ValidationError("Give a whole address, without spaces or a password, as in https://example.com/in.")
    if parts.scheme != "https" and not (parts.scheme == "http" and parts.hostname in _THIS_MACHINE):
        raise forms.ValidationError("It must begin with https://, unless it is on this machine.")


class ChannelForm(forms.Form):
    """A secret left empty stays as it is, unless the address changes: it must not follow to somewhere else."""

    address: ClassVar[tuple[str, ...]] = ("url",)

    def __init__(self, data: Any, channel: Channel) -> None:
        self.stored = {} if channel._state.adding else channel.options
        public = {name: value for name, value in self.stored.items() if name not in SECRETS}
        super().__init__(data, initial={**public, "is_on": channel.is_on})
        self.fields["is_on"] = forms.BooleanField(label="Send messages through this channel", required=False)
        for name in SECRETS:
            if self.stored.get(name):
                self.fields[name].help_text = "It is stored, and never shown. Leave this empty to keep it."

    def clean(self) -> dict[str, Any]:
        given = self.cleaned_data
        has_moved = any(given.get(name) != self.stored.get(name) for name in self.address)
        for name in SECRETS:
            if given.get(name) == "" and self.needs_secrets():
                if self.stored.get(name) and not has_moved:
                    given[name] = self.stored[name]
                else:
                    self.add_error(
                        name,
                        "Enter it again, since the address has changed."
                        if self.stored.get(name)
                        else "This field is required.",
                    )
        return given

    def needs_secrets(self) -> bool:
        return True


class MailForm(ChannelForm):
    address = ("host", "port", "security")

    host = forms.RegexField(
        r"\A([A-Za-z0-9_-]{1,63}\.)*[A-Za-z0-9_-]{1,63}\Z|\A[0-9a-f:]+\Z",
        label="SMTP server",
        max_length=253,
        strip=True,
        error_messages={"invalid": "Give only its name, as in smtp.example.com. The port has a field of its own."},
    )
    port = forms.IntegerField(min_value=1, max_value=65535, initial=587)
    security = forms.ChoiceField(choices=[("starttls", "STARTTLS"), ("tls", "TLS"), ("none", "None")])
    username = forms.CharField(required=False, max_length=254, validators=[_PRINTABLE])
    password = _secret("Password")
    sender = forms.EmailField(label="Send from", validators=[_PRINTABLE])

    def needs_secrets(self) -> bool:
        return bool(self.cleaned_data.get("username"))

    def clean(self) -> dict[str, Any]:
        given = super().clean()
        if given.get("username") and given.get("security") == "none" and given.get("host") not in _THIS_MACHINE:
            self.add_error("security", "Choose STARTTLS or TLS, or the password would travel in the clear.")
        return given


class SlackForm(ChannelForm):
    token = _secret("Bot token", "It begins with xoxb-, and needs the scope chat:write.")
    secret = _secret("Signing secret")
    url = forms.CharField(label="Address of Slack's API", initial=slack.API, max_length=2000, validators=[_check_url])


class WebhookForm(ChannelForm):
    url = forms.CharField(label="Address", max_length=2000, validators=[_check_url])
    secret = _secret("Signing secret", "Make one with openssl rand -base64 32, and give it to the receiver too.")

    def clean_secret(self) -> str:
        secret: str = self.cleaned_data["secret"]
        try:
            size = len(base64.b64decode(secret.removeprefix("whsec_"), validate=True))
        except ValueError:
            size = 0
        if secret and not 24 <= size <= 64:
            raise forms.ValidationError("It must be 24 to 64 bytes in base64, with or without whsec_ in front.")
        return secret


CHANNEL_FORMS: dict[str, type[ChannelForm]] = {
    Medium.MAIL: MailForm,
    Medium.SLACK: SlackForm,
    Medium.WEBHOOK: WebhookForm,
}


class AddressesForm(forms.Form):
    address = forms.EmailField(label="Mail address", required=False, validators=[_PRINTABLE])
    slack_id = forms.RegexField(
        rf"\A{MEMBER_ID}\Z",
        label="Slack member id",
        required=False,
        strip=True,
        help_text="Messages go to it. It can decide for this person only once they have confirmed it themselves.",
        error_messages={"invalid": "It looks like U012AB3CD: in Slack, open the profile and choose Copy member ID."},
    )

    def __init__(self, data: Any, contact: Contact) -> None:
        super().__init__(data, initial={"address": contact.address_on(Medium.MAIL), "slack_id": contact.slack_id})
        self.contact = contact

    def clean_slack_id(self) -> str:
        slack_id: str = self.cleaned_data["slack_id"]
        if slack_id and (other := Contact.objects.filter(slack_id=slack_id).exclude(id=self.contact.id).first()):
            raise forms.ValidationError(f"{other.account.username} has this id already.")
        return slack_id


@functools.cache
def _zones() -> list[tuple[str, str]]:
    return [
        (name, name.replace("_", " ")) for name in sorted(available_timezones() - {"localtime", "Factory"} | {"UTC"})
    ]


class ChoicesForm(forms.Form):
    by_mail = forms.BooleanField(label="By mail", required=False)
    by_slack = forms.BooleanField(label="In Slack", required=False)
    digest_hour = forms.TypedChoiceField(
        label="When",
        choices=[
            ("", "At once, for each request"),
            *((hour, f"In a daily digest at {hour:02}:00") for hour in range(24)),
        ],
        coerce=int,
        empty_value=None,
        required=False,
        help_text="A request may expire before a digest lists it. If a call that you approved fails, you hear at once.",
    )
    zone = forms.ChoiceField(
        label="Your time zone", choices=_zones, help_text="For the digest, and for times in messages."
    )


class ButtonsForm(forms.Form):
    """The id is typed, not shown: one that is merely agreed to could be anybody's."""

    member = forms.CharField(
        label="Your Slack member id", help_text="In Slack, open your profile and choose Copy member ID."
    )

    def __init__(self, data: Any, contact: Contact) -> None:
        super().__init__(data)
        self.contact = contact

    def clean_member(self) -> str:
        if self.cleaned_data["member"] != self.contact.slack_id:
            raise forms.ValidationError("An admin has set another id for you. If this one is yours, tell them.")
        return self.contact.slack_id
