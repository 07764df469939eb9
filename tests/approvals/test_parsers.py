"""Whatever is typed or sent, our parsers give a value or their own refusal, and never another error."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import urlencode
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from approvals.filling import amounts, scalars, shapes
from approvals.notifications import clicks
from approvals.rules import document, expressions, files
from audit import codec
from tests.approvals.rules.test_expressions import ARGS

BERLIN = ZoneInfo("Europe/Berlin")
ANY_TEXT = st.text(st.characters(), max_size=8)


def one_of(words):
    return st.sampled_from(words.split("|"))


def joined(pieces):
    return st.lists(pieces, max_size=9).map("".join)


def filled(patterns, inner):
    return st.builds(str.format, one_of(patterns), inner, inner, inner)


NUMBERS = "0|1|-1|49.99|1.000|.5|1_0.0|1e40|1e-99|1e99999999999999999999|0x" + "f" * 50
EXPRESSIONS = st.recursive(
    one_of(f"{NUMBERS}|'a'|'7'|'é\\ud800'|true|null|None|x|sum|args|totals.t|[]|1j|...")
    | st.sampled_from([f"args.{name}" for name in ARGS])
    | ANY_TEXT,
    lambda inner: filled(
        "{} + {}|{} * {}|{} / {}|-{}|not {}|{} < {} <= {}|{} == {}|{} in {}|{} and {}|{} if {} else {}|({})|[{}, {}]"
        "|{}[{}]|{}.price|[{} for x in {} if {}]|sum({} for sum in {})|min({})|len({})|all({})|ends_with({}, {})",
        inner,
    ),
    max_leaves=6,
)
TYPED = joined(one_of("0|1|12|345|000|.|,| |'|-|+|\u202f|e|9999-12-31|0001-01-01|T|23:59|:|Z|[|]|⟨U+D800⟩") | ANY_TEXT)
TOML_VALUES = one_of(f'{NUMBERS}|0x{"f" * 4000}|nan|true|2030-01-01|[]|[1]|{{a = 1}}|""|"a, b"|"route"|"01.000"') | (
    EXPRESSIONS | TYPED
).map(json.dumps)
TOML = {
    "": {"based_on": "1", "wait_hours": "2", "second_admin": "false"},
    "[[rules]]": {"name": '"R"', "actions": '"*"', "when": '"true"', "then": '"route"', "reviewers": '"a"'},
    "[[totals]]": {"name": '"t"', "actions": '"*"', "amount": '"args.amount"', "per": '"customer"'},
    "[[limits]]": {"name": '"L"', "actions": '"*"', "group": '"a"', "amount": '"1"', "up_to": "5", "above": '"b"'},
}
JSON = st.recursive(
    st.none() | st.integers() | ANY_TEXT, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(ANY_TEXT, inner)
)


@given(EXPRESSIONS)
@example("1e99999999999999999999")
def test_an_expression_gives_a_value_or_a_mistake(text):
    with suppress(expressions.Mistake):
        expressions.read(text).value({"args": ARGS, "totals": {"t": Decimal(1)}})


@given(st.sampled_from([(table, key) for table, keys in TOML.items() for key in keys]), TOML_VALUES)
@example(("", "based_on"), "0x" + "f" * 4000)
@example(("[[limits]]", "up_to"), '"01.000"')
def test_a_file_of_rules_is_refused_or_reads_the_same_once_exported(place, value):
    lines = []
    for table, keys in TOML.items():
        lines += [table, *(f"{key} = {value if (table, key) == place else usual}" for key, usual in keys.items())]
    try:
        policy, based_on = files.read("\n".join(lines))
    except document.Faulty:
        return
    assert files.read(files.write(policy, based_on)) == (policy, based_on)


@given(TYPED)
def test_an_amount_that_is_read_has_the_digits_that_were_typed(typed):
    try:
        amount = amounts.read(typed)
    except ValueError:
        return
    assert amount.as_tuple().digits == Decimal("".join(filter(str.isdigit, typed))).as_tuple().digits


@pytest.mark.parametrize("stored", [1, 1.5, "text", {}, True, datetime(2030, 1, 1, tzinfo=UTC)], ids=repr)
@given(typed=TYPED)
@example(typed="0001-01-01T00:00")
@example(typed="9999-12-31T23:59-12:00")
def test_a_typed_value_is_refused_or_can_be_stored_and_edited_again(stored, typed):
    shape = shapes.of({}, stored, {})
    try:
        value = scalars.read(shape, typed, stored, BERLIN)
    except ValueError:
        return
    scalars.write(shape, codec.decode(codec.encode(value)), BERLIN)


@given(st.sampled_from(["type", "user", "id", "actions", "value", "action_id"]), JSON)
def test_a_click_with_any_part_replaced_is_read_or_passed_over(name, junk):
    def part(**usual):
        return usual | ({name: junk} if name in usual else {})

    action = part(action_id="approve", value=f"{UUID(int=1)} digest seal")
    payload = part(type="block_actions", user=part(id="U123"), actions=[action])
    click = clicks._read(urlencode({"payload": json.dumps(payload)}).encode())
    assert click is None or (name, click.member, click.obligation_id) == ("action_id", "U123", UUID(int=1))


@pytest.mark.parametrize("body", [b"", b"\xff", b"payload=1", b"payload=" + b"[" * 200_000], ids=len)
def test_what_is_no_click_is_passed_over(body):
    assert clicks._read(body) is None
