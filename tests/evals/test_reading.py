import codecs
import json
from contextlib import suppress
from datetime import UTC
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from agentflow import action
from agentflow.evals import cases, values
from agentflow.evals.values import Mistake
from audit import codec
from tests.agents.scripted import define_shop
from tests.evals.trying import checked
from tests.support.refunds import define_refund

SHOP = 'workflow = "shop"\nstate.prompt = "Hello."\n'
DONE = 'expect.status = "completed"\n'
TEXT = st.text(st.characters())
SCALARS = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(), st.decimals(), TEXT, st.binary(), st.uuids()),
    *(st.dates(), st.times(), st.timedeltas()),
    st.datetimes(timezones=st.sampled_from([None, UTC, ZoneInfo("Europe/Berlin")])),
)
VALUES = st.recursive(
    SCALARS, lambda each: st.lists(each) | st.tuples(each) | st.dictionaries(TEXT | st.integers(), each), max_leaves=8
)


class Answer(BaseModel):
    reply: str
    note: str = ""


@given(VALUES)
def test_every_value_comes_back_exactly(value):
    document = {"state": {"field": value}, "stubs": [{"result": value}]}
    assert codec.encode(values.read(values.write(document).encode().decode())) == codec.encode(document)


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (f"format = 2\n{SHOP}{DONE}", "format: This agentflow reads format 1"),
        (f'format = "1"\n{SHOP}{DONE}', "format: A case begins with"),
        (f"{SHOP}expect.status = completed", "This is not TOML: Invalid value (at line 4"),
        (SHOP, "expect: This is missing."),
        (f"{SHOP}[expect]", "expect: This expects nothing"),
        (f"{SHOP}expect = {{ never = [], state = {{}} }}", "expect: This expects nothing"),
        (f'{SHOP}expct.status = "completed"', "expct: There is no key 'expct'. Did you mean 'expect'?"),
        (f'{SHOP}{DONE}stubs = [{{ name = "refund", reslt = "" }}]', "stubs[1].reslt: There is no key 'reslt'. Did"),
        (f'workflow = "shopp"\n{DONE}', "workflow: There is no workflow 'shopp'. Did you mean 'shop'?"),
        (f'{SHOP}{DONE}step = "call"', "step: There is no step 'call'"),
        (f'{SHOP}{DONE}state.promt = "x"', "state.promt: There is no field 'promt'. Did you mean 'prompt'?"),
        (f'{SHOP}{DONE}state.output = {{ reply = "", not = "" }}', "state.output.not: The workflow's state has no"),
        (f'workflow = "refund"\n{DONE}state.amount = "1,50"', "state.amount: Input should be a valid decimal"),
        (f'{SHOP}expect.state.output.repy = "x"', "expect.state.output.repy: There is no field 'repy'"),
        (f'{SHOP}expect.never = ["refnd"]', "expect.never[1]: There is no tool 'refnd'. Did you mean 'refund'?"),
        (f'{SHOP}expect.never = "refund"', "expect.never: Input should be a valid list"),
        (f'{SHOP}expect.calls = [{{ name = "refund", arguments.amout = 1 }}]', "expect.calls[1].arguments.amout:"),
        (f'{SHOP}expect.next.move = "pay"', "expect.next.move: Input should be 'call', 'ask'"),
        (f'{SHOP}expect.next = {{ move = "handoff", name = "x" }}', "expect.next.name: There is no successor 'x'"),
        ('workflow = "refund"\nexpect.step = "refundd"', "expect.step: There is no step 'refundd'"),
        (f'{SHOP}{DONE}stubs = [{{ name = "shop.model" }}]', "stubs[1].name: There is no action 'shop.model'"),
        (f'{SHOP}{DONE}stubs = [{{ name = "refund" }}]', "stubs[1].result: Input should be a valid string"),
        (f'{SHOP}{DONE}stubs = [{{ name = "draft", result = {{ reply = "", not = "" }} }}]', "stubs[1].result.not:"),
        (f'{SHOP}{DONE}stubs = [{{ name = "refund", result = "", error = "" }}]', "stubs[1]: Give result or error"),
        (f'{SHOP}{DONE}ledger = [{{ name = "refund", result = "" }}]', "ledger[1].arguments.amount: Field required"),
        (f'{SHOP}{DONE}replies = [{{ comment = "" }}]', "replies[1]: Give one of"),
        (f'{SHOP}{DONE}messages = [{{ role = "tool", text = "" }}]', "messages[1]: This result answers no call."),
        (f'{SHOP}{DONE}messages = [{{ role = "user" }}]', "messages[1]: A message needs its text."),
        (f'workflow = "SHOP"\n{DONE}', "Did you mean 'shop'?"),
        (f'workflow =\xa0"shop"\n{DONE}', "(at line 2, column 11). It has a no-break space"),
        (f'{SHOP}{DONE}messages = [{{ role = "assistant", calls = [{{ name = "refund" }}] }}]', "has no result"),
        (f"{SHOP}{DONE}given.result = 1", "given: An agent is given nothing"),
        (f'{SHOP}{DONE}state.data = {{ "$decimal" = "x" }}', "state.data: $decimal is not a tag"),
        (f'{SHOP}{DONE}state.data = {{ "$contains" = "x" }}', "state.data: $contains is not a tag"),
        (f"{SHOP}{DONE}state.data = {'[' * 5000}{']' * 5000}", "nested too deeply"),
    ],
    ids=lambda each: each[-30:],
)
def test_a_mistake_is_named_with_its_place(text, told):
    @action(read_only=True)
    def draft() -> Answer: ...

    define_shop(output=Answer), define_refund()
    with pytest.raises(Mistake) as raised:
        checked(text)
    assert told in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_is_read_as_editors_save_it(tmp_path, encoding):
    text = f'format = 1\n{SHOP}{DONE}labels.customer = """Müller\nKöln"""'.replace("\n", "\r\n")
    (path := tmp_path / "case.toml").write_bytes(codecs.encode(text, encoding))
    if encoding == "cp1252":
        with pytest.raises(Mistake, match="Save it again as UTF-8"):
            cases.load(path)
    else:
        assert cases.load(path).labels == {"customer": "Müller\nKöln"}


def _as_table(pairs):
    return "{" + ", ".join(f"{json.dumps(key)} = {value}" for key, value in pairs.items()) + "}"


_TAGS = "none escaped contains decimal datetime date time duration bytes uuid float integer tuple set frozenset map"
_KEYS = st.sampled_from([*(f"${tag}" for tag in _TAGS.split()), "name", "arguments", "amount", "reply", "text", "id"])
_TOML = st.recursive(
    st.sampled_from(
        [
            "1",
            "-1",
            "1.5",
            "1e999",
            "nan",
            "true",
            '""',
            '"x"',
            '"refund"',
            '"1[Nowhere]"',
            "2030-01-31",
            "10:00:00",
            "0001-01-01T00:00:00Z",
        ]
    ),
    lambda each: (
        st.lists(each, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(_KEYS, each, max_size=2).map(_as_table)
    ),
    max_leaves=5,
)
_PLACES = [
    *(f"{SHOP}{DONE}{key} = VALUE" for key in ("now", "labels", "state.accepted", "state.output", "messages", "stubs")),
    *(f"{SHOP}expect.{key} = VALUE" for key in ("state", "state.output", "next", "calls")),
    f'{SHOP}{DONE}stubs = [{{ name = "look_up", result = VALUE }}]',
    f'{SHOP}{DONE}ledger = [{{ name = "refund", result = "", arguments = VALUE }}]',
    f'{SHOP}{DONE}ledger = [{{ name = "refund", result = "", arguments.amount = VALUE }}]',
    f'{SHOP}{DONE}messages = [{{ role = "assistant", calls = [{{ name = "refund", arguments = VALUE }}] }}]',
    f'workflow = "refund"\n{DONE}given = {{ result_of = "shop", result = VALUE }}',
    f'workflow = "refund"\n{DONE}state = VALUE',
]


def test_any_value_anywhere_is_read_or_named_as_a_mistake():
    define_shop(output=Answer), define_refund()

    @settings(max_examples=100)
    @given(st.sampled_from(_PLACES), _TOML)
    def read(place, value):
        with suppress(Mistake):
            assert checked(place.replace("VALUE", value)).workflow in ("shop", "refund")

    read()
