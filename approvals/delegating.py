"""Naming someone to decide in one's place for a time, and ending that early. `access.standing` honours it."""

import uuid
from datetime import datetime, timedelta

from django.contrib.auth import get_user_model
from django.db import transaction

from approvals import access, happenings
from approvals.errors import Malformed, NotAllowed
from approvals.models import Delegation
from audit import clock
from audit.access import Account
from audit.encryption import keys
from audit.trails import Trail

LONGEST = timedelta(days=366)


@transaction.atomic
def give(giver: Account, delegate: Account, starts_at: datetime, ends_at: datetime) -> Delegation:
    """The same delegation again changes nothing."""
    # So that of a form sent twice at once, the second sees the first.
    get_user_model().objects.select_for_update(no_key=True).get(pk=giver.pk)
    now = clock.now()
    starts_at = max(starts_at, now)
    if not access.reviewers().filter(pk=giver.pk).exists():
        raise NotAllowed("Only a reviewer can name a delegate.")
    if delegate.pk == giver.pk or not access.reviewers().filter(pk=delegate.pk).exists():
        raise Malformed("delegate", "The delegate must be another person with the reviewer role.")
    if ends_at <= starts_at:
        raise Malformed("last_day", "It cannot be in the past, or before the first day.")
    if ends_at - starts_at > LONGEST:
        raise Malformed("last_day", "A delegation can last up to a year.")
    pair = {"giver_id": giver.pk, "delegate_id": delegate.pk}
    if same := Delegation.objects.filter(**pair, starts_at__lte=starts_at, ends_at=ends_at).first():
        return same
    title = f"{delegate.username} stands in for {giver.username}"
    delegation = Delegation(id=uuid.uuid4(), title=title, starts_at=starts_at, ends_at=ends_at, **pair)
    delegation.keyring = keys.new_keyring(delegation.id)
    delegation.keyring.save(force_insert=True)
    trail = Trail(delegation, now)
    dates = {"starts_at": starts_at, "ends_at": ends_at}
    trail.append("delegation.given", actor=giver.username, about=delegate.username, data=dates)
    trail.save()
    happenings.delegated.send(sender=Delegation, delegation=delegation)
    return delegation


@transaction.atomic
def end(delegation_id: uuid.UUID, account: Account) -> None:
    """By either of the two. What the delegate has already decided stands."""
    delegation = Delegation.objects.select_for_update(no_key=True).filter(id=delegation_id).first()
    if delegation is None or account.pk not in (delegation.giver_id, delegation.delegate_id):
        raise NotAllowed("Only its giver or its delegate can end a delegation.")
    if (now := clock.now()) < delegation.ends_at:
        delegation.starts_at, delegation.ends_at = min(delegation.starts_at, now), now
        trail = Trail(delegation, now)
        trail.append("delegation.ended", actor=account.username, about=delegation.delegate.username)
        trail.save()
