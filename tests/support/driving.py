"""Runs the real worker and scheduler code on the test's thread, so that a test says exactly when each acts."""

from datetime import timedelta

from django.db import connection
from django.db.models import Q

from agentflow.engine import runner, scheduler, starting
from agentflow.engine.leases import Leases
from agentflow.engine.models import Run
from approvals import deciding
from approvals.models import Obligation
from audit import clock
from audit.models import Event
from tests.support import storage


class Crash(BaseException):
    """Raised in a step or an action, it leaves the database as the worker's death at that line would."""


class Engine:
    def __init__(self):
        self.leases = Leases()
        self._offset = timedelta()

    def start(self, workflow, given=None, *, work=True, started_by="owner", **options):
        """Start a run and, unless told otherwise, work until it waits or ends."""
        run = starting.start(workflow, given or {}, started_by=started_by, **options)[0]
        return self.work(run) if work else run

    def work(self, run=None):
        """Do all that is due. Gives `run` as it then is."""
        for _ in range(10_000):
            scheduler.tick()
            due = Run.objects.filter(Q(not_before=None) | Q(not_before__lte=clock.Now()), status="ready")
            known = runner.known_workflows()
            ready = [each for each in due.order_by("created_at") if f"{each.workflow}:{each.version}" in known]
            if not ready:
                return run and self.fresh(run)
            for each in ready:
                self.advance(each)
        raise AssertionError("The runs never came to rest.")

    def advance(self, run):
        """What one Celery task does."""
        try:
            runner.advance(run.id, self.leases)
        except Crash:
            connection.close()
        return self.fresh(run)

    def move_clock(self, **duration):
        self._offset += timedelta(**duration)
        storage.set_clock(f"statement_timestamp() + interval '{self._offset.total_seconds()} seconds'")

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
        """In the order in which they were opened."""
        opened = Event.objects.filter(trail=run.id, kind__endswith=".opened").order_by("seq")
        order = list(opened.values_list("ref", flat=True))
        return sorted(Obligation.objects.filter(owner_id=run.id, status="pending"), key=lambda o: order.index(o.id))

    @staticmethod
    def kinds(run):
        return list(Event.objects.filter(trail=run.id).order_by("seq").values_list("kind", flat=True))
