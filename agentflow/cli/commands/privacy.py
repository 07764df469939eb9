"""The commands under `agentflow privacy`."""

import functools
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable

from agentflow.accounts.people import OWNER
from agentflow.cli import reading
from agentflow.engine.models import Run
from agentflow.privacy import finding, finishing, holds, ordering, periods, planning, restoring, scopes, upkeep
from agentflow.privacy.errors import Refused
from agentflow.privacy.models import Erasure, Periods
from agentflow.privacy.planning import Plan
from agentflow.privacy.scopes import Label, Scope
from agentflow.site.errors import SetupError
from approvals.models import Obligation
from audit.pages import paging
from audit.text import revealed

Command = Callable[[Namespace], int | None]


def _explaining(command: Command) -> Command:
    @functools.wraps(command)
    def explained(options: Namespace) -> int | None:
        try:
            return command(options)
        except Refused as refusal:
            raise SetupError(f"--reason: {refusal}" if refusal.field == "reason" else str(refusal)) from None
        except finishing.Unwitnessed as refusal:
            raise SetupError(str(refusal)) from None

    return explained


@_explaining
def erase(options: Namespace) -> int:
    """Exits with 1 if something that was asked for stays."""
    scope = scopes.read(options.what)
    if options.confirm is None:
        return _preview(scope, options)
    erasure = ordering.order(scope, options.confirm.strip(), options.reason, OWNER)
    finishing.finish(erasure.id)
    print(f"Erased {planning.in_words(erasure.terms['erased'])}. This is erasure {erasure.id}.")
    left = planning.plan_for(scope)
    if left.takes_something:
        print(f"Since that preview, there is more to erase: {planning.in_words(left.count())}. Preview it again.")
    return max(_print_kept(left), int(left.takes_something))


def _preview(scope: Scope, options: Namespace) -> int:
    _warn_of_a_restore()
    plan = planning.plan_for(scope)
    if plan.takes_something:
        print(f"This would erase {planning.in_words(plan.count())}, for good:")
        going: list[Run | Obligation] = [*plan.runs, *plan.obligations]
        for each in going:
            print(f"  {each.id}  {each.status:<9}  {revealed(each.title)}")
    if plan.failed:
        print("The failed runs are cancelled first.")
    for elder in plan.elders:
        print(f"Run {elder.id} is related and stays. It may hold copies, so consider erasing that one.")
    status = _print_kept(plan)
    if isinstance(scope, Label):
        earlier = Erasure.objects.filter(fingerprint=scope.fingerprint).order_by("-ordered_at").first()
        for spelling in planning.other_spellings(scope):
            print(f"{revealed(spelling)} is spelled otherwise, and is not included.")
    else:
        earlier = finding.erasure_of(scope.id)
    if earlier:
        print(f"It was erased on {earlier.ordered_at:%Y-%m-%d} by {earlier.ordered_by}, in erasure {earlier.id}.")
    if plan.takes_something:
        # No stand-in for a reason, which would be pasted, and kept for good.
        reason = f"--reason {shlex.quote(options.reason)}" if options.reason else "and a --reason"
        again = f"--confirm {plan.code} {reason}"
        print(f"Nothing has been erased yet. To erase exactly this, run the command again with: {again}")
    elif not (plan.kept or earlier):
        raise SetupError("Nothing has this label.")
    return status


def _print_kept(plan: Plan) -> int:
    if plan.kept:
        print("These cannot be erased now:")
    for each in plan.kept:
        print(f"  {each.subject.id}  {revealed(each.subject.title)}", *each.reasons, sep="\n    ")
    return 1 if plan.kept else 0


@_explaining
def hold(options: Namespace) -> None:
    scope = scopes.read(options.what)
    placed = holds.place(scope, options.reason, OWNER)
    print(f"{holds.confirmation(scope)} Its id is {placed.id}.")
    if warning := holds.warning(scope):
        print(revealed(warning))


@_explaining
def lift(options: Namespace) -> None:
    ids = paging.id_range(options.hold)
    if len(found := list(holds.in_force().filter(id__range=ids)[:2]) if ids else []) != 1:
        raise SetupError("That is not the id of one hold in force. `agentflow privacy show` lists them.")
    holds.lift(found[0].id, options.reason, OWNER)
    print("The legal hold is lifted.")


@_explaining
def retain(options: Namespace) -> None:
    reading.load_workflows()
    wanted = periods.of(options.workflow)
    if not (given := {name: days for name in wanted.days if (days := getattr(options, name)) is not None}):
        raise SetupError("Give --keep, --transcripts or --minimum.")
    for name, days in given.items():
        setattr(wanted, name, _read_days(days))
    periods.check(wanted)
    if (due := periods.newly_due(wanted)) and not options.yes:
        raise SetupError(
            f"Nothing was changed. That would at once erase up to {planning.in_words(due)}. Add --yes to do so."
        )
    periods.change(wanted, OWNER)
    print(_describe(wanted))


def _read_days(written: str) -> int | None:
    if (number := written.strip().lower().removesuffix("days").removesuffix("d").strip()) == "none":
        return None
    if not number.isdecimal() or len(number) > 9:
        raise SetupError(f"{written!r} is not a number of days, or `none`.")
    return int(number)


def show(options: Namespace) -> None:
    _warn_of_a_restore()
    lines = [
        *map(_describe, Periods.objects.order_by("workflow")),
        *(f"Legal hold {each.id} on {each.terms['on']}: {each.terms['reason']}" for each in holds.in_force()),
        *(f"Erasure {each.id} is not finished." for each in upkeep.unfinished()),
    ]
    print(revealed("\n".join(lines)) or "There is no retention period, no legal hold and no unfinished erasure.")


@_explaining
def catch_up(options: Namespace) -> int:
    print(f"Erasures that the database had forgotten, and that were applied again: {upkeep.catch_up():,}.")
    for each in (left := upkeep.unfinished()):
        print(f"Erasure {each.id} waits for a run to stop, or for a doubt to be settled. The scheduler finishes it.")
    return 1 if left else 0


def _warn_of_a_restore() -> None:
    if warning := restoring.warning():
        print(warning, file=sys.stderr)


def _describe(each: Periods) -> str:
    named = zip(("keep", "transcripts", "minimum"), each.days.values(), strict=True)
    return f"{each.workflow}: " + ", ".join(
        f"{name} {periods.in_days(days) if days else 'none'}" for name, days in named
    )
