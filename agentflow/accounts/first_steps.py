"""How far a new installation is from having someone who can decide."""

from django.db.models import Count

from agentflow.accounts import groups
from approvals import access
from approvals.notifications import letters
from approvals.rules import versions


def done() -> dict[str, bool] | None:
    """None once a reviewer whom requests can reach has signed in."""
    reached = access.reviewers().filter(groups__in=groups.every())
    reviewers = reached.aggregate(invited=Count("pk"), signed_in=Count("last_login"))
    if reviewers["signed_in"]:
        return None
    return {
        "mail": letters.can_be_sent(),
        "group": groups.every().exists(),
        "reviewer": reviewers["invited"] > 0,
        "rule": bool(versions.current().document.rules),
    }
