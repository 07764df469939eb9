"""The language of rules: a small part of Python's expressions, run by simpleeval. It needs no Django.

Every number is an exact decimal, nothing is true but True, and comparing unlike things is an error. A dot only looks up
a key, so no Python object can be reached.
"""

import ast
import decimal
import functools
import operator
import re
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from simpleeval import EvalWithCompoundTypes, InvalidExpression

MAX_LENGTH = 1000
MAX_WORK = 20_000
NAMES = ("args", "labels", "totals", "action", "asked_by", "started_by", "requested_by")
_MAX_NODES = 300
_MAX_DIGITS = 40
_CHARACTERS_A_STEP = 200
_CONSTANTS = {"true": True, "false": False, "null": None}
_NUMERAL = re.compile(r"-?[0-9]{1,40}(\.[0-9]{1,40})?")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")
_BEYOND_JUDGING = "A number is infinite, not a number, or too large or small to judge."
_LISTS = (list, tuple, set, frozenset)
EXACT = decimal.Context(prec=200)
"""Wide enough that adding or multiplying two numbers of ours never rounds."""


class Mistake(ValueError):
    """An expression cannot be read, or cannot be worked out for this call. The message is for an admin."""


def number(value: Any) -> Decimal:
    """Text that is plainly a number counts as one, since the API carries decimals as text."""
    if isinstance(value, str) and _NUMERAL.fullmatch(value):
        return Decimal(value)
    if not isinstance(value := _plain(value), Decimal):
        raise Mistake(f"A number is needed, not {_kind(value)}.")
    return value


def truth(value: Any) -> bool:
    if not isinstance(value, bool):
        raise Mistake(f"True or false is needed, not {_kind(value)}.")
    return value


def _plain(value: Any) -> Any:
    if type(value) in (str, dict, bool):
        return value
    if type(value) in (int, float, Decimal):
        value = Decimal(repr(value) if isinstance(value, float) else value)
        if not value.is_finite() or abs(value.adjusted()) > _MAX_DIGITS:
            raise Mistake(_BEYOND_JUDGING)
    elif isinstance(value, datetime):
        return (value.astimezone(UTC) if value.tzinfo else value).isoformat()
    elif isinstance(value, date | UUID):
        return str(value)
    return value


def _kind(value: Any) -> str:
    kinds = {bool: "true or false", str: "text", Decimal: "a number", type(None): "null", dict: "an object"}
    return "a list" if isinstance(value, _LISTS) else kinds.get(type(value), "a value of this kind")


def _equal(left: Any, right: Any) -> bool:
    if left is None or right is None:
        return left is right
    if isinstance(left, Decimal) or isinstance(right, Decimal):
        return number(left) == number(right)
    if type(left) is not type(right) or not isinstance(left, str | bool):
        raise Mistake(f"It cannot compare {_kind(left)} with {_kind(right)}.")
    return bool(left == right)


def _ordering(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def order(left: Any, right: Any) -> bool:
        if all(isinstance(each, str) and not _NUMERAL.fullmatch(each) for each in (left, right)):
            return compare(left, right)
        return compare(number(left), number(right))

    return order


def _arithmetic(work: Callable[[Decimal, Decimal], Decimal]) -> Callable[[Any, Any], Decimal]:
    return lambda left, right: work(number(left), number(right))


def _is_in(item: Any, within: Any) -> bool:
    if isinstance(within, str | dict):
        return _text(item) in within
    return any(_equal(item, each) for each in _items(within))


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise Mistake(f"Text is needed, not {_kind(value)}.")
    return value


def _items(value: Any) -> list[Any]:
    if not isinstance(value, _LISTS):
        raise Mistake(f"A list is needed, not {_kind(value)}.")
    return [_plain(each) for each in value]


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: _arithmetic(EXACT.add),
    ast.Sub: _arithmetic(EXACT.subtract),
    ast.Mult: _arithmetic(EXACT.multiply),
    ast.Div: _arithmetic(EXACT.divide),
    ast.USub: lambda value: number(value).copy_negate(),
    ast.Not: lambda value: not truth(value),
    ast.Eq: _equal,
    ast.NotEq: lambda left, right: not _equal(left, right),
    ast.Lt: _ordering(operator.lt),
    ast.LtE: _ordering(operator.le),
    ast.Gt: _ordering(operator.gt),
    ast.GtE: _ordering(operator.ge),
    ast.In: _is_in,
    ast.NotIn: lambda item, within: not _is_in(item, within),
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": lambda value: number(value).copy_abs(),
    "len": lambda value: len(value if isinstance(value, str | dict) else _items(value)),
    "sum": lambda values: functools.reduce(EXACT.add, map(number, _items(values)), Decimal(0)),
    "min": lambda values: min(map(number, _items(values))),
    "max": lambda values: max(map(number, _items(values))),
    "any": lambda values: True in [truth(each) for each in _items(values)],
    "all": lambda values: False not in [truth(each) for each in _items(values)],
    "lower": lambda text: _text(text).lower(),
    "starts_with": lambda text, start: _text(text).startswith(_text(start)),
    "ends_with": lambda text, end: _text(text).endswith(_text(end)),
}
_ALLOWED = {
    *_OPERATORS,
    *(ast.BoolOp, ast.And, ast.Or, ast.UnaryOp, ast.BinOp, ast.Compare, ast.IfExp, ast.Call, ast.Constant),
    *(ast.Name, ast.Load, ast.Store, ast.Attribute, ast.Subscript, ast.List, ast.Tuple),
    *(ast.ListComp, ast.GeneratorExp, ast.comprehension),
}


class Expression:
    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise Mistake(f"An expression can have up to {MAX_LENGTH:,} characters.")
        # In brackets, so that it may run over several lines.
        self._source = f"(\n{text}\n)"
        try:
            self._tree = ast.parse(self._source, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise Mistake(_unreadable(text, error)) from None
        nodes = list(ast.walk(self._tree))
        if sum(isinstance(node, ast.expr) for node in nodes) > _MAX_NODES:
            raise Mistake("This expression has too many parts. Split it into several rules.")
        self.totals: set[str] = set()
        """The running totals that it names."""
        self.arguments: set[str] = set()
        """The arguments that it names."""
        self.ambiguous: list[str] = []
        """Its numbers, such as 1.000, that are thousands to some and decimals to others."""
        self.checks: dict[ast.AST, Callable[[Any], Any]] = {}
        """For the parts in which Python would take any value for true, or go through the letters of a text."""
        own = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        for node in nodes:
            if node not in called:
                self._admit(node, own)

    def _admit(self, node: ast.AST, own: set[str]) -> None:
        match node:
            case ast.Name(id=name) if name not in (*NAMES, *_CONSTANTS, *own):
                raise Mistake(f'“{name}” is not known. Write an argument as args.{name}, and text as "{name}".')
            case ast.Call(func=function, args=given):
                name = function.id if isinstance(function, ast.Name) else ""
                if name not in _FUNCTIONS:
                    raise Mistake(f"The only functions are {', '.join(_FUNCTIONS)}.")
                if len(given) != (count := _FUNCTIONS[name].__code__.co_argcount):
                    raise Mistake(f"{name} takes {'one value' if count == 1 else 'two values'}.")
            case ast.Constant(value=float()):
                # As it was written, which a float may not hold.
                written = str(ast.get_source_segment(self._source, node))
                try:
                    node.value = _plain(Decimal(written))
                except decimal.InvalidOperation:
                    raise Mistake(_BEYOND_JUDGING) from None
                if _THOUSANDS.fullmatch(written):
                    self.ambiguous.append(written)
            case ast.Constant(value=value) if not isinstance(value, str | int | None):
                raise Mistake("A value must be a number, text in quotes, true, false or null.")
            case (
                ast.Attribute(value=ast.Name(id=whole), attr=name)
                | ast.Subscript(value=ast.Name(id=whole), slice=ast.Constant(value=str(name)))
            ) if whole in ("totals", "args"):
                (self.totals if whole == "totals" else self.arguments).add(name)
            case ast.BoolOp(values=values):
                self.checks |= dict.fromkeys(values, truth)
            case ast.IfExp(test=test):
                self.checks[test] = truth
            case ast.comprehension(target=target, iter=items, ifs=conditions):
                if not isinstance(target, ast.Name):
                    raise Mistake("Put one name after “for”.")
                self.checks |= {items: _items, **dict.fromkeys(conditions, truth)}
            case ast.Tuple() if node is self._tree:
                raise Mistake("A comma is out of place. Write numbers as 1000 or 49.99.")
        if type(node) not in _ALLOWED:
            raise Mistake("Only comparisons, and, or, not, in, + - * /, lists and the listed functions can be used.")

    def value(self, names: Mapping[str, Any]) -> Any:
        evaluator = _thread.evaluator
        evaluator.names, evaluator.checks, evaluator.work_left = {**names, **_CONSTANTS}, self.checks, MAX_WORK
        try:
            return evaluator.eval(self._source, self._tree)
        except Mistake:
            raise
        except (ArithmeticError, InvalidExpression, ValueError, RecursionError) as error:
            raise Mistake(f"It could not be worked out ({type(error).__name__}).") from None
        finally:
            evaluator.names = {}


@functools.lru_cache(maxsize=1024)
def read(text: str) -> Expression:
    return Expression(text)


def _unreadable(text: str, error: Exception) -> str:
    if "&&" in text or "||" in text:
        return "Write “and” and “or”, not && and ||."
    if re.search("(?<![=!<>])=(?!=)", text):
        return "Compare with ==, not with =."
    if re.search("[“”‘’]", text):
        return 'Put text in straight quotes, such as "EUR".'
    return f"This cannot be read: {getattr(error, 'msg', 'it is malformed')}."


class _Evaluator(EvalWithCompoundTypes):  # type: ignore[misc]
    checks: Mapping[ast.AST, Callable[[Any], Any]]
    work_left: int

    def _eval(self, node: ast.AST) -> Any:
        value = _plain(self.nodes[type(node)](node))
        kind = type(value)
        if kind is Mistake:
            raise value
        # Paid for in advance, since whatever takes a list or a text may go through all of it.
        self.work_left -= 1 + (len(value) if kind in _LISTS else len(value) // _CHARACTERS_A_STEP if kind is str else 0)
        if self.work_left < 0:
            raise Mistake("It takes too much work for these arguments.")
        return self.checks[node](value) if node in self.checks else value

    def _eval_attribute(self, node: ast.Attribute) -> Any:
        return self._part(node, self._eval(node.value), node.attr)

    def _eval_subscript(self, node: ast.Subscript) -> Any:
        return self._part(node, self._eval(node.value), self._eval(node.slice))

    def _part(self, node: ast.AST, whole: Any, key: Any) -> Any:
        if isinstance(whole, dict) and isinstance(key, str) and key in whole:
            return whole[key]
        with suppress(IndexError):
            if isinstance(whole, list | tuple) and isinstance(key, Decimal) and key == int(key):
                return whole[int(key)]
        raise Mistake(f"This call has no {ast.get_source_segment(self.expr, node)}.")


class _Thread(threading.local):
    """Making an evaluator costs more than most expressions do, and one serves a single thread."""

    def __init__(self) -> None:
        self.evaluator = _Evaluator(_OPERATORS, dict(_FUNCTIONS))


_thread = _Thread()
