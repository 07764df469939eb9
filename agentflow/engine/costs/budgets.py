"""Budgets: checked before each call, against tallies that a trigger keeps as the ledger is written.

A budget has one request at a time, on the trail of the run that reached it first. Every run that reaches it waits for
that request, and then looks again.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from agentflow.engine.costs.spending import in_dollars
from agentflow.engine.models import BudgetRequest, Run, Stand, Tally
from agentflow.engine.transition import Transition, changing
from agentflow.workflow.definition import workflows
from approvals import obligations
from approvals.models import Status
from audit.models import Event

UNCOUNTED_CALLS_GRANTED = 20
_UNANSWERED_CALLS_BORNE = 3
_THIS = {"day": "today", "week": "this week", "month": "this month"}

Terms = dict[str, Any]
"""A budget as a run's row holds it, with the `run` and the `workflow` that declared it."""


@dataclass(frozen=True)
class Measure:
    """One thing that a budget limits."""

    spent: Decimal
    limit: Decimal
    grant: Decimal
    """How much more a yes allows."""

    @property
    def is_reached(self) -> bool:
        return self.spent >= self.limit


def over(run: Run) -> list[Terms]:
    """Those that it inherited, and its own as the loaded code has them."""
    workflow = workflows.get(run.workflow, run.version)
    own = [
        {
            "run": str(run.id),
            "workflow": run.workflow,
            "per": budget.per,
            "usd": budget.usd and str(budget.usd),
            "tokens": budget.tokens,
            "reviewers": list(budget.reviewers),
            "timeout": budget.timeout.total_seconds(),
        }
        for budget in (workflow.budgets if workflow else ())
    ]
    return [*inherited(run), *own]


def inherited(run: Run) -> list[Terms]:
    return [terms for terms in run.budgets if terms["run"] != str(run.id)]


def tallies_of(run: Run, now: datetime) -> list[str]:
    """Sorted, which is the order in which they are locked."""
    return sorted({_name(terms, now) for terms in run.budgets})


def allow_call(t: Transition) -> bool:
    """If not, the run now waits for a person, or has failed."""
    if not t.run.budgets:
        return True
    for terms, tally in _read(t):
        if _reached(terms, tally):
            t.need_lock()
            if _stop(t, terms, tally.name):
                return False
    return True


def look_again(t: Transition) -> None:
    t.stand_at(Stand.CALL)
    t.append("budget.answered")


def wake(run_id: UUID) -> None:
    with changing(run_id) as t:
        if (asked := t.run.awaited_grant) is not None and not asked.is_pending:
            look_again(t)


def take_back_request(t: Transition) -> None:
    """The run no longer wants its call. If it was the one that asked, any other that waits will ask again."""
    asked = t.run.awaited_grant
    if asked is not None and asked.owner_id == t.run.id and asked.is_pending:
        obligations.settle(t, asked, Status.WITHDRAWN)


def measures(terms: Terms, tally: Tally) -> dict[str, Measure]:
    """A call that got no answer may have been billed, so it counts as much as the largest that did get one."""
    granted = {name: Decimal(limit) for name, limit in (tally.request.limits if tally.request else {}).items()}
    counted: dict[str, tuple[Decimal | int, Decimal | int | None, int]] = {
        "usd": (tally.usd, tally.most_usd, tally.unpriced),
        "tokens": (tally.tokens, tally.most_tokens, tally.unmeasured),
    }
    found, uncounted = {}, 0
    for name, (known, largest, unknown) in counted.items():
        if terms[name] is not None:
            amount, spent = Decimal(terms[name]), Decimal(known + tally.unanswered * (largest or 0))
            found[name] = Measure(spent, max(amount, granted.get(name, amount)), amount)
            is_blind = not largest and tally.unanswered >= _UNANSWERED_CALLS_BORNE
            uncounted = max(uncounted, unknown + tally.unanswered * is_blind)
    allowed = granted.get("uncounted", Decimal(1))
    return found | {"uncounted": Measure(Decimal(uncounted), allowed, Decimal(UNCOUNTED_CALLS_GRANTED))}


def standing(run: Run, now: datetime) -> list[tuple[str, list[str]]]:
    """Each budget over the run in words, with how much of it is spent."""
    names = {_name(terms, now): terms for terms in run.budgets}
    tallies = Tally.objects.select_related("request__obligation").in_bulk(names)
    return [
        (
            _whose(terms, run),
            [
                f"{_say(what, measure.spent)} of {_say(what, measure.limit)}"
                for what, measure in measures(terms, tallies.get(name) or Tally()).items()
                if what != "uncounted"
            ],
        )
        for name, terms in names.items()
    ]


def _read(t: Transition) -> list[tuple[Terms, Tally]]:
    tallies = Tally.objects.select_related("request__obligation").in_bulk(tallies_of(t.run, t.now))
    return [(terms, tally) for terms in t.run.budgets if (tally := tallies.get(_name(terms, t.now)))]


def _reached(terms: Terms, tally: Tally) -> dict[str, Measure]:
    return {name: measure for name, measure in measures(terms, tally).items() if measure.is_reached}


def _stop(t: Transition, terms: Terms, name: str) -> bool:
    """False if more has been granted meanwhile."""
    tallies = Tally.objects.filter(name=name)
    tally = tallies.select_related("request__obligation").get()
    if _is_to_ask(t, terms, tally):
        # Of the runs that get here together, the first asks. One that may fail must not hold this lock, since it goes
        # on to lock its parent: so the others wait for that request, whatever has become of it.
        seen = tally.request_id
        tallies.select_for_update(no_key=True).get()
        tally = tallies.select_related("request__obligation").get()
        _wait(t, terms, _ask(t, terms, tally) if tally.request_id == seen else tally.request)
    elif not (reached := _reached(terms, tally)):
        return False
    elif tally.request and tally.request.obligation.is_pending:
        _wait(t, terms, tally.request)
    else:
        assert tally.request is not None
        was_refused = tally.request.obligation.status == Status.REJECTED
        answer = "More was refused" if was_refused else "Nobody granted more in time"
        t.fail("budget", f"{_whose(terms, t.run)} is used up: {_spent(reached)}. {answer}.")
    return True


def _is_to_ask(t: Transition, terms: Terms, tally: Tally) -> bool:
    """A no stands for every run under the budget, or each would ask in turn. A person's retry asks again."""
    last = tally.request.obligation if tally.request else None
    if not _reached(terms, tally) or (last and last.is_pending):
        return False
    if last is None or last.status in (Status.APPROVED, Status.WITHDRAWN):
        return True
    return Event.objects.filter(trail=t.run.id, kind="run.retried", at__gte=last.settled_at).exists()


def _wait(t: Transition, terms: Terms, request: BudgetRequest | None) -> None:
    assert request is not None
    t.stand_at(Stand.BUDGET)
    t.run.awaited_grant_id = request.obligation_id
    t.append("budget.reached", about=terms["workflow"], ref=request.obligation_id)


def _ask(t: Transition, terms: Terms, tally: Tally) -> BudgetRequest:
    run, timeout = t.run, timedelta(seconds=terms["timeout"])
    # A late report may have brought the tally back under its limit since it was first read.
    reached = _reached(terms, tally) or measures(terms, tally)
    more = " and ".join(_say(name, measure.grant) for name, measure in reached.items())
    limits = {name: measure.spent + measure.grant for name, measure in reached.items()}
    silence = "the runs that wait for it fail."
    if terms["per"] == "run":
        who = f"“{Run.objects.values_list('title', flat=True).get(id=terms['run'])}”"
    else:
        who = f"{terms['workflow']}, {_THIS[terms['per']]},"
        if (left := _period(terms["per"], t.now)[1] - t.now) < timeout:
            timeout, silence = left, f"the runs that wait for it go on, since a new {terms['per']} has begun."
    facts = {
        "Budget": _whose(terms, None),
        "Spent": _spent(measures(terms, tally)),
        "A yes allows in all": " and ".join(_say(name, limit) for name, limit in limits.items()),
        "First held back": f"{t.effect().action}, in “{run.title}”",
    }
    evidence: list[dict[str, Any]] = [{"block": "facts", "title": "What has been spent", "values": facts}]
    if "uncounted" in reached:
        text = "The price or the size of some calls is not known, so the budget cannot limit them."
        evidence.insert(0, {"block": "alert", "text": text, "was": None, "now": None})
    request = obligations.Request(
        title=f"Let {who} spend a further {more}",
        asked_by=run.workflow,
        started_by=run.started_by,
        requested_by=run.requested_by or None,
        labels=run.labels,
        barred=run.barred,
        reviewers=terms["reviewers"],
        timeout=timeout,
        bulk=False,
        evidence=evidence,
        wording={
            "button": f"Allow a further {more}",
            "approved": "every run that waits for it goes on, until that is spent too.",
            "rejected": "every run under this budget fails at its next call.",
            "timed_out": f"it expires, and {silence}",
        },
    )
    before = tally.request.limits if tally.request else {}
    offered = before | {name: str(limit) for name, limit in limits.items()}
    tally.request = BudgetRequest.objects.create(
        obligation=obligations.open_for(t, request), before=before, offered=offered
    )
    tally.save(update_fields=["request"])
    return tally.request


def _name(terms: Terms, now: datetime) -> str:
    if terms["per"] == "run":
        return f"run {terms['run']}"
    return f"{terms['per']} {_period(terms['per'], now)[0]:%Y-%m-%d} {terms['workflow']}"


def _period(per: str, now: datetime) -> tuple[datetime, datetime]:
    day = now.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    if per == "month":
        return day.replace(day=1), (day.replace(day=28) + timedelta(days=4)).replace(day=1)
    start = day - timedelta(days=day.weekday()) if per == "week" else day
    return start, start + timedelta(days=7 if per == "week" else 1)


def _whose(terms: Terms, run: Run | None) -> str:
    if terms["per"] != "run":
        return f"The budget of {terms['workflow']} for {_THIS[terms['per']]}"
    is_own = run is not None and terms["run"] == str(run.id)
    return "The run's budget" if is_own else f"The budget of run {terms['run'][:8]} of {terms['workflow']}"


def _spent(found: dict[str, Measure]) -> str:
    return ", ".join(
        _say(name, measure.spent) + ("" if name == "uncounted" else f" of {_say(name, measure.limit)}")
        for name, measure in found.items()
        if measure.spent or name != "uncounted"
    )


def _say(name: str, amount: Decimal) -> str:
    if name == "usd":
        return in_dollars(amount)
    plural = "s" * (amount != 1)
    return f"{amount:,} token{plural}" if name == "tokens" else f"{amount:,} call{plural} of unknown cost"
