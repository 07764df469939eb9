"""What a newcomer gets wrong is refused where it is written, and not on the day when it is first used."""

from datetime import timedelta

import pytest
from pydantic import BaseModel

from agentflow import (
    Agent,
    Check,
    DefinitionError,
    File,
    People,
    Retry,
    Table,
    Workflow,
    action,
    ask,
    done,
    gated,
    goto,
    read_rows,
    spawn,
)

DAY = timedelta(days=1)


class Claim(BaseModel):
    policy: str


def close(state, ctx):
    return done()


def pay(amount: int) -> None: ...


def flow(**options):
    return Workflow("claim", **{"state": Claim, "start": "close"} | options)


def asking(**options):
    return ask(
        None, title="Pay?", reviewers="finance", timeout=DAY, approved="a", rejected="a", timed_out="a", **options
    )


def agent(**options):
    return Agent("assessor", instructions="Assess.", **options)


@pytest.mark.parametrize(
    ("build", "says"),
    [
        (lambda: flow(start=close), "start= must be a name, as text: write 'close'"),
        (lambda: flow(signals=["quote"]), "signals= takes the type of each payload"),
        (lambda: flow(title="A claim"), "title= takes a function of the state"),
        (lambda: flow().step(to=[close])(close), "in to= must be a name, as text: write 'close'"),
        (lambda: flow().step(to=close)(close), "in to= must be a name, as text: write 'close'"),
        (lambda: flow().step("close"), "takes its options by name"),
        (lambda: flow().step(retry=3)(close), "retry= takes a Retry"),
        (lambda: action(retry=3)(pay), "retry= takes a Retry"),
        (lambda: agent(retry=3), "retry= takes a Retry"),
        (lambda: Retry(3, 5), "first_delay= must be a timedelta"),
        (lambda: Retry(longest_delay=-DAY), "longest_delay= must be a timedelta"),
        (lambda: Retry("3"), "attempts= must be a whole number"),
        (lambda: action("pay"), "takes its options by name"),
        (lambda: goto(close), "The step in goto must be a name, as text"),
        (lambda: spawn("assessor", {}, then="close"), "the Workflow or Agent itself"),
        (lambda: asking(wording="Pay"), "wording= takes a Wording"),
        (lambda: asking(evidence=Check("Covered")), "evidence= takes a list of"),
        (lambda: agent(handoffs=People("finance", timeout=DAY)), "handoffs= takes a list"),
        (lambda: agent(handoffs="specialist"), "handoffs= takes a list"),
        (lambda: agent(tools=gated(action(pay), reviewers="finance", timeout=DAY)), "tools= takes a list"),
        (lambda: File.from_bytes("a.txt", "text"), "takes bytes, not str"),
        (lambda: read_rows("a.csv", Claim), "File.from_path"),
        (lambda: read_rows(File.from_bytes("a.csv", b"policy\n1"), dict), "a pydantic model class"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_mistake_is_refused_with_what_to_write(build, says):
    with pytest.raises(DefinitionError) as mistake:
        build()
    assert says in str(mistake.value)


def test_a_step_needs_no_brackets_as_an_action_needs_none():
    claim = flow()
    assert claim.step(close) is close
    assert claim.steps["close"].to == ()


def test_a_file_equals_its_stored_reference():
    @action
    def send(photo: File) -> None: ...

    photo = File.from_bytes("a.png", b"a")
    assert {send.call(photo).arguments["photo"]} == {photo}
    assert photo != File.from_bytes("a.png", b"a")


def test_a_table_takes_tuples_and_is_stored_with_lists():
    assert Table("Parts", ("Part",), [("Door",)]) == Table("Parts", ["Part"], [["Door"]])
