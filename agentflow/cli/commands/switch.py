"""The commands under `agentflow switch`. They need the database, and no other process."""

from argparse import Namespace
from typing import Any

from agentflow.accounts.scopes import Scope
from agentflow.cli import caller, reading, terminal
from agentflow.cli.explaining import explained
from agentflow.cli.terminal import moment, one_line
from agentflow.engine.models import Run, Stop
from agentflow.engine.obstacles import stops
from agentflow.site.errors import SetupError
from audit import codec

_FIELDS = ("id", "workflow", "action", "reason", "is_for_restore", "placed_by", "placed_at", "lifted_by", "lifted_at")


def _actor(scope: Scope = Scope.OPERATE_RUNS) -> str:
    return caller.name_of(caller.find(scope, permission="engine.stop_calls", role="operator or the admin"))


@explained
def turn_on(options: Namespace) -> None:
    actor, covered, known = _actor(), _covered(options), stops.known_names()
    # Only if no worker has told of the name: code that no longer loads may be the very reason for the stop.
    if any(name and name not in known[kind] for kind, name in covered.items()):
        reading.load_workflows()
    stop = stops.place(actor, reason=options.reason, **covered)
    if options.json:
        terminal.print_json(_describe(stop))
    else:
        print(one_line(f"The stop switch is on for {stop.covers}, since {moment(stop.placed_at)} by {stop.placed_by}."))
        print("Calls that are under way finish, and no other starts.")


@explained
def turn_off(options: Namespace) -> None:
    actor, covered = _actor(), _covered(options)
    if (stop := stops.in_force().filter(**covered).order_by("is_for_restore").first()) is None:
        covers = Stop(**covered).covers
        raise SetupError(one_line(f"There is no stop for {covers}. `agentflow switch list` shows those that are on."))
    stop = stops.lift(stop.id, actor)
    if options.json:
        terminal.print_json(_describe(stop))
    else:
        print(one_line(f"The stop for {stop.covers} is lifted."))
    for other in stops.in_force():
        terminal.remark(f"The stop switch is still on for {_covers(other)}.")


@explained
def list_stops(options: Namespace) -> None:
    _actor(Scope.READ_RUNS)
    listed = list(stops.in_force())
    if options.json:
        for stop in listed:
            terminal.print_json(_describe(stop))
    elif listed:
        rows = ((_covers(s), f"{_held_by(s):,}", moment(s.placed_at), s.placed_by, s.reason) for s in listed)
        terminal.print_table(("ON FOR", "RUNS HELD", "SINCE", "BY", "REASON"), rows)
    else:
        print("The stop switch is off. Calls start as usual.")


def _covered(options: Namespace) -> dict[str, str]:
    return {"workflow": options.workflow or "", "action": options.action or ""}


def _covers(stop: Stop) -> str:
    return f"{stop.covers}, after a restore" if stop.is_for_restore else stop.covers


def _held_by(stop: Stop) -> int:
    return Run.objects.filter(stopped_by=stop).count()


def _describe(stop: Stop) -> dict[str, Any]:
    told = {name: None if (value := getattr(stop, name)) == "" else value for name in _FIELDS}
    plain: dict[str, Any] = codec.plain(told | {"runs_held": _held_by(stop)})
    return plain
