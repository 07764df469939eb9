"""The people on the other side of an outside agent's requests."""

from approvals import deciding
from approvals.models import Obligation
from audit import verification
from audit.models import Event
from audit.verification.faults import Fault
from tests.support.waiting import until

ASKED = {
    "title": "Refund order A-1",
    "action": "pay_back",
    "arguments": {"order": "A-1", "amount": "120.00"},
    "reviewers": "finance",
    "timeout_seconds": 3600,
}


class Desk:
    def __init__(self, cast):
        self.reviewer, self.operator = cast.reviewer, cast.operator

    def pending(self, count=1, kind="approval"):
        waiting = Obligation.objects.filter(status="pending", kind=kind).order_by("created_at")
        return until(lambda: len(found := list(waiting.all())) >= count and found, f"{count} pending")

    def decide(self, choice="approve", obligation=None, **options):
        obligation = obligation or self.pending()[0]
        return deciding.decide(obligation.id, self.reviewer, choice, obligation.digest, **options)

    def settle_doubt(self, **answer):
        [doubt] = self.pending(kind="in_doubt")
        return deciding.decide(doubt.id, self.operator, "answer", doubt.digest, answer=answer)

    @staticmethod
    def calls():
        """The status of each request's call, oldest first."""
        return list(
            Obligation.objects.filter(kind="approval").order_by("created_at").values_list("call__status", flat=True)
        )

    @staticmethod
    def kinds(start="call."):
        return list(Event.objects.filter(kind__startswith=start).order_by("id").values_list("kind", flat=True))

    @staticmethod
    def fault():
        try:
            verification.verify()
        except Fault as fault:
            return fault
        return None
