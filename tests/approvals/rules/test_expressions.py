"""The language of rules is exact about money, strict about kinds, and reaches nothing else."""

from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from approvals.rules.expressions import Mistake, read

ARGS = {
    "amount": Decimal("49.99"),
    "float": 49.99,
    "text": "49.99",
    "whole": 50,
    "nan": Decimal("NaN"),
    "flag": True,
    "none": None,
    "day": date(2030, 1, 2),
    "items": [{"price": 0.1}, {"price": Decimal("0.2")}],
    "many": list(range(300)),
    "iban": "DE89",
}


@pytest.mark.parametrize(
    "text",
    [
        "args.amount < 50 and 50 > args.amount and args.amount == 49.99",
        "args.float == args.amount == args.text",
        "args.whole == 50.00 and args.whole in [49, 50.0]",
        "args.text < '100'",
        "args.amount < 49.990000000000000000001",
        "sum(each.price for each in args.items) == 0.3",
        "args.items[0].price * 3 == 0.3",
        "args.day < '2030-02-01' and args.none == null and args.flag == true",
        "'tip' not in args\n  and starts_with(lower(args.iban), 'de')",
    ],
)
def test_what_holds(text):
    assert read(text).value({"args": ARGS}) is True


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("args.nan < 50", "not a number"),
        ("not args.nan > 50", "not a number"),
        ("args.missing < 50", "has no args.missing"),
        ("args.iban != 5", "number is needed"),
        ("args.flag == 1", "number is needed"),
        ("args.flag != 'true'", "cannot compare"),
        ("args.none < 50", "not null"),
        ("args.iban and true", "True or false"),
        ("any(true for letter in args.iban)", "list is needed"),
        ("args.amount / 0 > 1", "DivisionByZero"),
        ("args.iban * 1000", "number is needed"),
        ("args.iban.__class__", "has no"),
        ("len([1 for a in args.many for b in args.many])", "too much work"),
    ],
)
def test_what_cannot_be_judged_says_why(text, cause):
    with pytest.raises(Mistake, match=cause):
        read(text).value({"args": ARGS})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("amount < 50", "args.amount"),
        ("args.a < 5 && true", "and"),
        ("args.a = 5", "=="),
        ("args.a < 1,000", "comma"),
        ("args.a < 49,99 and true", "comma"),
        ("args.a == “EUR”", "straight quotes"),
        ("open('x')", "only functions"),
        ("args.a.lower()", "only functions"),
        ("min(1, 2)", "one value"),
        ("9 ** 9 ** 9", "Only comparisons"),
        ("lambda: 1", "Only comparisons"),
        ("1e999 > 1", "too large"),
        ("-" * 900 + "1", "too many parts|cannot be read"),
        ("1 + " * 300 + "1", "1,000 characters"),
    ],
)
def test_a_mistake_is_found_on_reading(text, cause):
    with pytest.raises(Mistake, match=cause):
        read(text)


@given(st.decimals(0, 10**12, places=2), st.decimals(0, 10**12, places=2))
def test_money_compares_as_decimals_do(amount, limit):
    assert read(f"args.amount <= {limit}").value({"args": {"amount": amount}}) is (amount <= limit)


def test_a_total_or_an_argument_is_noticed_in_brackets_too():
    expression = read("totals['paid'] + totals.sent > args['amount'] + args.lines[0]")
    assert (expression.totals, expression.arguments) == ({"paid", "sent"}, {"amount", "lines"})
