import subprocess
import sys
import textwrap
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field

import agentflow
from agentflow import DefinitionError, File, InvalidInput, Retry, action, ask, perform, wait_for
from agentflow.workflow import files, loading
from agentflow.workflow.definition import workflows

HEAD = """\
from pydantic import BaseModel
from agentflow import Workflow, action, done
class State(BaseModel): pass
flow = Workflow("flow", state=State, start="first")
"""


@pytest.mark.parametrize(
    ("body", "line", "says"),
    [
        ("@flow.step(to=['secnd'])\ndef first(state, ctx): ...", 5, "leads to 'secnd', which is not a step"),
        ("@flow.step()\ndef first(state, ctx): ...\n@flow.step()\ndef lost(state, ctx): ...", 7, "is unreachable"),
        ("@flow.step()\ndef other(state, ctx): ...", 4, "starts at 'first', which is not a step"),
        ("@flow.step()\ndef first(state): ...", 5, "must take two arguments"),
        ("@flow.step(then='a')\ndef first(state, ctx): ...", 5, "TypeError"),
        ("@flow.step()\ndef first(s, c): ...\n@flow.step()\ndef first(s, c): ...", 7, "already has a step"),
        ("Workflow('flow', state=State, start='first')", 5, "already defined at"),
        ("Workflow('other', state=dict, start='first')", 5, "must be a pydantic model"),
        ("@action\ndef pay(**anything): ...", 5, "needs a name that reviewers can see"),
        ("@action(once=lambda invoice: 1)\ndef pay(order): ...", 5, "'invoice', which is not a parameter"),
        ("@flow.step()\ndef first(s, c): ...\n@action\ndef pay(to: 'Nowhere'): ...", 7, "cannot be used"),
        ("def broken(:", 5, "SyntaxError"),
        ("import no_such_module", 5, "No module named 'no_such_module'"),
    ],
)
def test_a_mistake_in_a_file_is_one_line_with_its_place(tmp_path, monkeypatch, body, line, says):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "my-flow.py").write_text(HEAD + body)
    with pytest.raises(DefinitionError) as mistake:
        loading.load(["my-flow.py"], tmp_path)
    message = str(mistake.value)
    assert message.startswith(f"{tmp_path / 'my-flow.py'}:{line}: ")
    assert says in message and "\n" not in message


@pytest.mark.parametrize(
    ("source", "says"), [("gone.py", "no such Python file"), ("gone", "No module named"), ("decimal", "no workflow")]
)
def test_a_source_without_a_workflow_is_named(tmp_path, monkeypatch, source, says):
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(DefinitionError, match=f"^{source}: .*{says}"):
        loading.load([source], tmp_path)


def test_a_file_may_share_its_name_with_a_module_of_ours(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "audit.py").write_text(HEAD + "@flow.step()\ndef first(state, ctx): ...")
    loading.load([str(tmp_path / "audit.py")], tmp_path)
    assert ("flow", 1) in workflows.entries
    assert sys.modules["audit"].__file__.endswith("__init__.py")


def test_the_public_names_need_neither_django_nor_a_model_library():
    script = """
        import sys
        from agentflow import *
        print(sorted({"django", "celery", "pydantic_ai"} & set(sys.modules)))
    """
    assert subprocess.check_output([sys.executable, "-c", textwrap.dedent(script)], text=True) == "[]\n"
    # An alias of a type has no name of its own.
    aliases = [name for name in agentflow.__all__ if getattr(getattr(agentflow, name), "__name__", "") != name]
    assert aliases == ["Evidence", "Sensitive"]


def test_a_call_is_validated_completed_and_frozen():
    @action
    def pay(json: list[int], amount: Decimal = Decimal("1.50"), *, idempotency_key: str):
        return json

    given = ["5"]
    call = pay.call(given)
    given.append("6")
    call.arguments["json"].append(7)
    assert call.arguments == {"json": [5], "amount": Decimal("1.50")}
    assert pay([1], idempotency_key="in a unit test") == [1]


@pytest.mark.parametrize(
    ("arguments", "field"),
    [({}, "amount"), ({"amount": "x"}, "amount"), ({"amount": "NaN"}, "amount"), ({"amount": 1, "tip": 1}, "tip")],
)
def test_arguments_that_do_not_fit_are_refused_by_name(arguments, field):
    @action
    def pay(amount: Decimal): ...

    with pytest.raises(InvalidInput) as refusal:
        pay.call(**arguments)
    assert list(refusal.value.problems) == [field]


def test_an_argument_that_would_drift_between_the_page_and_the_call_is_refused():
    @action
    def pay(amount: Annotated[int, AfterValidator(lambda euros: euros * 100)]): ...

    with pytest.raises(InvalidInput, match="change when they are validated again"):
        pay.call(5)


WHOLE = {
    "title": "Sure?",
    "reviewers": "g",
    "timeout": timedelta(1),
    "approved": "a",
    "rejected": "r",
    "timed_out": "t",
}


@pytest.mark.parametrize("name", WHOLE)
def test_an_ask_cannot_be_built_without_its_reviewers_deadline_and_ways_on(name):
    with pytest.raises((TypeError, DefinitionError), match=name):
        ask(None, **{key: value for key, value in WHOLE.items() if key != name})
    with pytest.raises(DefinitionError, match=name):
        ask(None, **{**WHOLE, name: None})


@pytest.mark.parametrize(
    "build",
    [
        lambda: perform(print, then="next"),
        lambda: wait_for("signal"),
        lambda: wait_for({"signal": "next"}, then="next"),
        lambda: wait_for("signal", then="next", timeout=timedelta(1)),
        lambda: ask(None, **WHOLE, quorum=0),
        lambda: ask(None, **WHOLE, evidence=["text"]),
    ],
)
def test_a_move_that_cannot_work_is_refused_when_it_is_built(build):
    with pytest.raises(DefinitionError):
        build()


def test_backoff_doubles_up_to_its_limit():
    retry = Retry(first_delay=timedelta(seconds=4), longest_delay=timedelta(seconds=20))
    for attempt, longest in [(1, 4), (2, 8), (3, 16), (4, 20), (10_000, 20)]:
        assert 0.75 * longest <= retry.delay_after(attempt).total_seconds() <= longest


def test_a_file_over_the_limit_is_refused_without_reading_it_all(tmp_path):
    with (tmp_path / "huge").open("wb") as huge:
        huge.truncate(50 * 1024**3)
    with pytest.raises(InvalidInput, match="20 MB"):
        File.from_path(tmp_path / "huge")
    assert File.from_bytes("at the limit", bytes(files.MAX_BYTES)).size == files.MAX_BYTES


def test_a_path_in_json_input_is_never_read():
    class Upload(BaseModel):
        file: File

    with pytest.raises(ValueError, match="A file is given as"):
        Upload.model_validate({"file": __file__})


class Credit(BaseModel):
    amount: int
    account: str = Field(default="house", exclude=True)


class Debit(Credit):
    pass


@pytest.mark.parametrize(
    ("entry", "says"), [(Debit(amount=5), "read back as a Credit"), (Credit(amount=5, account="x"), "would be lost")]
)
def test_an_argument_that_would_come_back_as_something_else_is_refused(entry, says):
    @action
    def book(entry: Credit | Debit): ...

    with pytest.raises(InvalidInput, match=says):
        book.call(entry)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (("A", Decimal("10")), ["A", Decimal("10.00")], True),
        (10, 10.0, True),
        (datetime.fromisoformat("2026-01-01T12:00Z"), datetime.fromisoformat("2026-01-01T13:00+01:00"), True),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, True),
        (10**40, 10**40 + 1, False),
        (("a b", "c"), ("a", "b c"), False),
    ],
)
def test_equal_business_keys_are_one_however_they_are_written(one, other, same):
    keyed = action(name="keyed", once=lambda key: key)(lambda key: None)
    assert (keyed.call(one).once == keyed.call(other).once) is same
