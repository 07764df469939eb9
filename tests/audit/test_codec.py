import json
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from enum import Enum
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from audit import codec, patches

any_text = st.text(st.characters(exclude_categories=["Cs"]), max_size=6) | st.sampled_from(["$map", "\ud800", "\x00"])
scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    any_text,
    st.binary(max_size=6),
    st.decimals(),
    st.dates(),
    st.times().map(lambda time: time.replace(fold=0)),
    st.timedeltas(),
    st.uuids(),
)
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=4) | st.tuples(inner) | st.dictionaries(any_text | st.integers(), inner, max_size=4)
    ),
    max_leaves=12,
)
similar = st.recursive(
    st.sampled_from([None, 0, 1, 1.0, 0.0, -0.0, True, "", "a", "ab", Decimal("1.0"), Decimal("1.00")]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=8,
)


@given(values)
def test_any_value_comes_back_exactly(value):
    assert repr(codec.decode(codec.encode(value))) == repr(value)


@given(values)
def test_any_value_has_a_valid_json_form(value):
    written = json.dumps(codec.plain(value), allow_nan=False)
    assert json.dumps(json.loads(written)) == written


@given(st.datetimes(timezones=st.sampled_from([ZoneInfo("Europe/Berlin"), ZoneInfo("Australia/Lord_Howe")])))
def test_a_time_keeps_its_zone_and_its_offset(moment):
    back = codec.decode(codec.encode(moment))
    assert (back.isoformat(), back.tzinfo) == (moment.isoformat(), moment.tzinfo)


def test_an_integer_of_any_length_survives():
    assert codec.decode(codec.encode(-(7**20_000))) == -(7**20_000)
    assert codec.plain(10**5000) == "1" + "0" * 5000


def test_the_stored_form_is_fixed():
    value = {"b": Decimal("10.10"), "a": [datetime(2026, 1, 2, tzinfo=ZoneInfo("Asia/Tokyo")), "é\n"], "c": {"$": b"x"}}
    assert codec.encode(value).decode() == (
        '{"b":{"$decimal":"10.10"},"a":[{"$datetime":"2026-01-02T00:00:00+09:00[Asia/Tokyo]"},"é\\n"],'
        '"c":{"$map":[["$",{"$bytes":"eA=="}]]}}'
    )


def test_what_cannot_be_stored_is_refused_by_name():
    circle = []
    circle.append(circle)
    with pytest.raises(codec.Unstorable, match="contains itself"):
        codec.encode(circle)
    with pytest.raises(codec.Unstorable, match="type complex"):
        codec.encode({"a": 1j})


@dataclass(frozen=True)
class Seat:
    row: int


class Side(Enum):
    LEFT = "left"


@pytest.mark.parametrize(
    "value", [{Seat(1)}, frozenset([(Seat(1),)]), {Seat(1): "taken"}, {Side.LEFT: 1, "left": 2}, {Side.LEFT, "left"}]
)
def test_keys_and_members_that_would_not_come_back_are_refused(value):
    with pytest.raises(codec.Unstorable, match="keys of a dict and the members of a set"):
        codec.encode(value)


def test_a_time_in_a_zone_that_this_host_lacks_keeps_its_instant():
    moment = codec.decode(b'{"$datetime":"2026-01-02T00:00:00+09:00[Asia/Newer]"}')
    assert moment.isoformat() == "2026-01-02T00:00:00+09:00"


@pytest.mark.parametrize(("text", "cause"), [("[" * 100_000, "nested"), ('{"a": 1, "a": 2}', "twice")])
def test_ambiguous_or_endless_json_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        codec.parse_json(text)


@given(similar, similar)
def test_a_patch_gives_back_the_very_same_bytes(old, new):
    patch = json.loads(codec.dump(patches.diff(codec.pack(old), codec.pack(new))))
    assert codec.dump(patches.apply(codec.pack(old), patch)) == codec.encode(new)


def test_a_patch_holds_only_what_changed():
    old = {"text": "long", "list": [1, 2], "gone": 0, "same": {"a": 1}}
    new = {"text": "longer", "list": [1, 2, 3], "same": {"a": 1}, "new": 1}
    assert patches.diff(old, new) == [
        ["drop", ["gone"]],
        ["extend", ["text"], "er"],
        ["extend", ["list"], [3]],
        ["set", ["new"], 1],
    ]
