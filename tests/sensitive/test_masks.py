from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field, ValidationError, create_model
from typing_extensions import TypedDict

from agentflow import Sensitive, action
from audit.sensitive import masks
from audit.sensitive.masks import HIDDEN, Mask


@pytest.mark.parametrize("crowd", [0, 200], ids=["few", "many"])
@pytest.mark.parametrize(
    ("value", "text", "left"),
    [
        ("DE89 3704 0044", "to de8937040044, DE89-3704-0044.", "to #, #."),
        ("Müller & Söhne", 'ab{"a": "M\\u00fcller & S\\u00f6hne"} M%C3%BCller+%26+S%C3%B6hne', 'ab{"a": "#"} #'),
        ("Straße 12345", "İİ STRASSE 12345!", "İİ #!"),
        ("Anna", "Anna, Hanna, annals,\\nAnna", "#, Hanna, annals,\\n#"),
        ("山田太郎", "宛先は山田太郎です", "宛先は#です"),
        (Decimal("85000.00"), "85,000.00 or 85000, not 185000", "# or #, not 185000"),
        (date(1980, 5, 17), "born 1980-05-17", "born #"),
        (
            42,
            'the_field=42, "The field": 42, 42 parcels, the_field=421',
            'the_field=#, "The field": #, 42 parcels, the_field=421',
        ),
        ("first line here\nsecond line here", "+ second line here", "+ #"),
        ("abababab", "ababababab", "#"),
        (" - ", "a - b", "a - b"),
    ],
)
def test_a_value_is_found_however_it_is_written(crowd, value, text, left):
    mask = Mask([("other", [f"unrelated {n}" for n in range(crowd)]), ("the_field", value)])
    assert mask.text(text) == left.replace("#", HIDDEN)


@given(st.text("ab1ßİΣς山", min_size=8), *[st.text("ab1ßİΣ \\n'-\u0307")] * 2)
def test_no_text_keeps_a_value(value, before, after):
    assert value not in Mask([("field", value)]).text(before + value + after)


def test_a_short_value_is_masked_only_under_its_own_name():
    shown = Mask([("pins", [7, 8]), ("is_ill", True)]).hide({"pins": [7, 8], "count": 7, "Is ill": True, "ok": True})
    assert shown == {"pins": [HIDDEN, HIDDEN], "count": 7, "Is ill": HIDDEN, "ok": True}


def test_keys_that_are_masked_alike_lose_no_row():
    shown = Mask([("names", ["First Name", "Other Name"])]).hide({"First Name": 1, "Other Name": 2})
    assert {key.strip() for key in shown} == {HIDDEN} and list(shown.values()) == [1, 2]


class Card(TypedDict):
    number: Sensitive[str]


@dataclass
class Address:
    street: str
    floor: int


class Cash(BaseModel):
    kind: Literal["cash"]


class Transfer(BaseModel):
    kind: Literal["transfer"]
    iban: Sensitive[str]


@pytest.mark.parametrize(
    ("annotation", "value", "marked"),
    [
        (Sensitive[Decimal] | None, "1.50", [("it", Decimal("1.50"))]),
        (Sensitive[str | None], None, []),
        (list[Sensitive[int]], [1, 2], [("it", 1), ("it", 2)]),
        (dict[str, Card], {"a": {"number": "1"}}, [("number", "1")]),
        (dict[Sensitive[str], int], {"a": 1}, [("it", "a")]),
        (Sensitive[Address], {"street": "High", "floor": 3}, [("it", "High"), ("it", 3)]),
        (tuple[Card, Sensitive[str]], [{"number": "1"}, "b"], [("number", "1"), ("it", "b")]),
        (Annotated[Cash | Transfer, Field(discriminator="kind")], {"kind": "transfer", "iban": "X"}, [("iban", "X")]),
    ],
)
def test_a_mark_works_at_any_depth(annotation, value, marked):
    with masks.watching() as watched:
        create_model("Holder", it=(annotation, ...)).model_validate({"it": value})
    assert watched.marked == marked


def test_a_mark_changes_neither_the_call_nor_its_schema_nor_its_checks():
    @action
    def plain(pin: Annotated[str, Field(max_length=4)], amount: Annotated[Decimal, Field(gt=0)]) -> str: ...

    @action
    def marked(
        pin: Annotated[Sensitive[str], Field(max_length=4)], amount: Sensitive[Annotated[Decimal, Field(gt=0)]]
    ) -> list[Transfer]: ...

    assert marked.call("1234", "1.50").encoded == plain.call("1234", "1.50").encoded
    assert marked.parameters.model_json_schema()["properties"] == plain.parameters.model_json_schema()["properties"]
    assert (marked.has_sensitive_result, plain.has_sensitive_result) == (True, False)
    with pytest.raises(ValidationError, match="2 validation errors"):
        marked.parameters.model_validate({"pin": "12345", "amount": 0})
