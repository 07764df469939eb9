"""The engine as the suite drives it: by its own rows, and with a clock that moves only when a test says so."""

from datetime import timedelta

from agentflow.engine import starting
from agentflow.engine.models import Run
from agentflow.testing import driving
from agentflow.testing.driving import Crash
from approvals import deciding
from audit.models import Event

__all__ = ["Crash", "Engine"]


class Engine:
    def __init__(self):
        self._driver = driving.Driver()
        self.leases = self._driver.leases

    def start(self, workflow, given=None, *, work=True, started_by="owner", **options):
        """Start a run and, unless told otherwise, work until it waits or ends."""
        run = starting.start(workflow, given or {}, started_by=started_by, **options)[0]
        return self.work(run) if work else run

    def work(self, run=None):
        """Do all that is due. Gives `run` as it then is."""
        self._driver.work()
        return run and self.fresh(run)

    def advance(self, run):
        self._driver.advance(run.id)
        return self.fresh(run)

    def move_clock(self, **duration):
        self._driver.move_clock(timedelta(**duration))

    def after(self, run, **duration):
        self.move_clock(**duration)
        return self.work(run)

    def decide(self, obligation, account, choice="approve", **options):
        return deciding.decide(obligation.id, account, choice, obligation.digest, **options)

    def approve(self, run, account):
        """Approve the run's one pending obligation, and work."""
        [obligation] = self.pending(run)
        self.decide(obligation, account)
        return self.work(run)

    @staticmethod
    def fresh(run):
        return Run.objects.select_related("keyring").get(id=run.id)

    @staticmethod
    def pending(run):
        return driving.pending(run.id)

    @staticmethod
    def kinds(run):
        return list(Event.objects.filter(trail=run.id).order_by("seq").values_list("kind", flat=True))
