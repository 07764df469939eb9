"""How a search of the history finds the events of obligations."""

from approvals.models import Obligation, Status
from audit import searching


def register() -> None:
    ids = Obligation.objects.values("id")
    searching.register("action", lambda name: [ids.filter(action__iexact=name)])
    searching.register("workflow", lambda name: [ids.filter(owner_id=None, asked_by__iexact=name)])
    searching.register_outcomes("request", "ref", lambda status: [ids.filter(status=status)], Status.choices)
