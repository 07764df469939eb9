"""Reading how people sign in from the environment. It needs no Django."""

import os

from agentflow.signin.configuration import Provider, is_private_line
from agentflow.site.configuration import variables
from agentflow.site.errors import SetupError
from audit.text import for_column

_PREFIX = "AGENTFLOW_OIDC_"
_NEEDED = ("ISSUER", "CLIENT_ID", "CLIENT_SECRET")
_OPTIONAL = ("LABEL", "SCOPES", "NAME_CLAIM", "GROUPS_CLAIM", "GROUPS", "ROLES_CLAIM", "ROLES")
_ROLES = ("reviewer", "operator", "auditor", "admin")
_LONGEST_ISSUER = 200


def requires_two_step() -> bool:
    return variables.flag("AGENTFLOW_REQUIRE_TWO_STEP")


def provider() -> Provider | None:
    ours = {name.removeprefix(_PREFIX): text.strip() for name, text in os.environ.items() if name.startswith(_PREFIX)}
    if not (given := {name: text for name, text in ours.items() if text}):
        return None
    # A misspelt one would otherwise leave, say, the roles unmanaged in silence.
    if unknown := sorted(given.keys() - {*_NEEDED, *_OPTIONAL}):
        raise SetupError(f"There is no setting {_PREFIX}{unknown[0]}. There are {', '.join(_NEEDED + _OPTIONAL)}.")
    if missing := [_PREFIX + name for name in _NEEDED if name not in given]:
        raise SetupError(f"Single sign-on also needs {' and '.join(missing)}.")
    groups_claim = given.get("GROUPS_CLAIM", "groups")
    has_groups = groups_claim.lower() != "none"
    groups, roles = _pairs("GROUPS", given), _pairs("ROLES", given)
    if bad := [group for group in groups if ":" in group or group != for_column(group, 150)]:
        raise SetupError(f"{_PREFIX}GROUPS names {bad[0]!r}, but a group has up to 150 characters, without ':'.")
    if bad := [role for role in roles if role not in _ROLES]:
        raise SetupError(f"{_PREFIX}ROLES names {bad[0]!r}, but a person's roles are {', '.join(_ROLES)}.")
    if groups and not has_groups:
        raise SetupError(f"{_PREFIX}GROUPS has no effect while {_PREFIX}GROUPS_CLAIM is none.")
    if "ROLES_CLAIM" in given and not roles:
        raise SetupError(f"{_PREFIX}ROLES_CLAIM needs {_PREFIX}ROLES, to say which of its values give which role.")
    scopes = given.get("SCOPES", "profile email").replace(",", " ").split()
    return Provider(
        issuer=_issuer(given["ISSUER"]),
        client_id=given["CLIENT_ID"],
        client_secret=given["CLIENT_SECRET"],
        label=given.get("LABEL", "single sign-on"),
        scopes=tuple(dict.fromkeys(["openid", *scopes])),
        name_claim=given.get("NAME_CLAIM", "preferred_username"),
        groups_claim=groups_claim if has_groups else None,
        groups=groups,
        roles_claim=given.get("ROLES_CLAIM", groups_claim if has_groups else "groups"),
        roles=roles,
    )


def _issuer(written: str) -> str:
    issuer = written.rstrip("/").removesuffix("/.well-known/openid-configuration").rstrip("/")
    if not is_private_line(issuer) or len(issuer) > _LONGEST_ISSUER or set(issuer) & set("?# "):
        raise SetupError(
            f"{_PREFIX}ISSUER must be an https address of up to {_LONGEST_ISSUER} characters, "
            f"such as https://id.example.com/realms/staff, not {written!r}."
        )
    return issuer


def _pairs(name: str, given: dict[str, str]) -> dict[str, frozenset[str]]:
    """`ours=theirs; ours=theirs`. Only the first `=` divides, since a directory's names hold more, and commas."""
    pairs: dict[str, frozenset[str]] = {}
    for pair in filter(str.strip, given.get(name, "").replace("\n", ";").split(";")):
        ours, _, theirs = (part.strip() for part in pair.partition("="))
        if not (ours and theirs):
            raise SetupError(f"{_PREFIX}{name} takes pairs such as `ours=theirs; ours=theirs`, not {pair.strip()!r}.")
        pairs[ours] = pairs.get(ours, frozenset()) | {theirs}
    return pairs
