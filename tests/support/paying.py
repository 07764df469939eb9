"""Workflows whose calls cost money."""

from types import SimpleNamespace

from pydantic import BaseModel

from agentflow import Workflow, action, done, perform, report_cost, spawn


class Work(BaseModel):
    calls: int = 1
    children: int = 0


def define_search(*script, budget=None, usd="1", **options):
    """Each call takes the next function of the script, or else costs `usd`. `.made` counts them."""
    made, script = [], list(script)

    @action(**{"read_only": True, "metered": True} | options)
    def search() -> str:
        made.append(1)
        script.pop(0)() if script else report_cost(usd, input_tokens=70, output_tokens=30)
        return "found"

    flow = Workflow("searching", state=Work, start="look", budget=budget)

    @flow.step(to="look")
    def look(state, ctx):
        state.calls -= 1
        return perform(search.call(), then="look") if state.calls >= 0 else done()

    return SimpleNamespace(flow=flow, made=made)


def define_batch(child, name="batch", *, given=None, budget=None, at_once=3):
    flow = Workflow(name, state=Work, start="fan_out", budget=budget)

    @flow.step(to="gather")
    def fan_out(state, ctx):
        return spawn(child, [given or {"calls": state.calls}] * state.children, at_once=at_once, then="gather")

    @flow.step()
    def gather(state, ctx):
        return done()

    return flow


def lines(run, *fields):
    return list(run.costs.order_by("id").values_list(*fields or ("attempt", "outcome", "usd")))


def costing(usd, then=None):
    def attempt():
        report_cost(usd)
        if then:
            raise then

    return attempt


def raising(error):
    def attempt():
        raise error

    return attempt
