from datetime import UTC
from decimal import Decimal
from types import SimpleNamespace

import pytest
from babel.numbers import format_decimal
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.filling import amounts, fields, scalars, shapes

LOCALES = ["en_US", "de_DE", "fr_FR", "de_CH", "sv_SE", "pt_BR", "pl_PL"]


@pytest.mark.parametrize("typed", ["1,234.50", "1.234,50", "1 234,50", "1\u202f234,50", "1'234.50", " +1234,50 "])
def test_an_amount_is_read_digit_for_digit(typed):
    assert str(amounts.read(typed)) == "1234.50"


@pytest.mark.parametrize("typed", ["1,234", "1.234", "-120.000"])
def test_what_can_be_read_in_two_ways_is_queried_and_both_suggestions_work(typed):
    with pytest.raises(ValueError, match="two ways") as query:
        amounts.read(typed)
    words = str(query.value).split()
    thousands, decimals = (amounts.read(words[words.index(before) + 1]) for before in ("Type", "or"))
    assert thousands == decimals * 1000 == int(typed.replace(",", "").replace(".", ""))


@pytest.mark.parametrize(
    "typed",
    [
        "",
        ".",
        "1.23.456",
        "123,45,678",
        "1,23,456,78",
        "1,23,4",
        "1.234.50",
        "12 34",
        "1,234,5",
        "1e3",
        "NaN",
        "€5",
        "5-",
        "--5",
        "1_000",
        "٣",
        "9" * 61,
    ],
)
def test_anything_else_is_refused(typed):
    with pytest.raises(ValueError, match="Type a number"):
        amounts.read(typed)


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(
    st.integers(1, 12).flatmap(lambda digits: st.integers(-(10**digits), 10**digits)),
    st.integers(0, 4),
    st.sampled_from(LOCALES),
    st.sampled_from(["#,##0", "0"]),
)
def test_however_a_country_writes_an_amount_it_is_never_misread(units, places, locale, whole):
    amount = Decimal(units).scaleb(-places)
    typed = format_decimal(amount, f"{whole}.{'0' * places}".rstrip("."), locale)
    try:
        read = amounts.read(typed)
    except ValueError:
        assert (places == 3 and 1 <= abs(amount) < 1000) or (places == 0 and 1000 <= abs(amount) < 10**6), typed
    else:
        assert str(read) == str(amount), typed


def test_a_field_for_whole_numbers_gives_no_advice_about_decimals():
    with pytest.raises(ValueError, match="whole number with no point or comma, such as 1000"):
        scalars.read(SimpleNamespace(kind="integer"), "1.000", 1, UTC)


@pytest.mark.parametrize(
    ("typed", "amount"),
    [(".5", "0.5"), ("-,50", "-0.50"), (".500", "0.500"), ("12,34,567.00", "1234567.00"), ("1,00,00,000", "10000000")],
)
def test_a_leading_zero_may_be_left_out_and_digits_may_be_grouped_in_lakhs(typed, amount):
    assert str(amounts.read(typed)) == amount


@pytest.mark.parametrize(
    ("typed", "error", "kind"),
    [("", "Fill this in.", "date"), ("2020-01-02", "It must be in the future.", "date"), ("soon", "A date.", "text")],
)
def test_a_mistake_takes_the_date_picker_away_only_if_it_could_not_show_what_was_typed(typed, error, kind):
    sheet = fields.Sheet({}, UTC, {"day": typed}, None)
    field = fields.make(sheet, {"type": "string", "format": "date"}, "day", "day", shapes.ABSENT, True)
    field.read()
    field.blame([], error)
    assert field.input_type == kind
