"""Importing a module so that any one of its guards can be switched off while the tests run.

A tool that starts pytest for each mutant would start PostgreSQL each time too, and take hours.
"""

import ast
import importlib.abc
import importlib.machinery
import re
from dataclasses import dataclass, field

_CHECKING = re.compile(r"(^|\.)_?(require|check|need_lock|refuse|expire_if)\w*$")


@dataclass(eq=False)
class Mutant:
    module: str
    function: str
    line: int
    change: str
    reached_by: set = field(default_factory=set)
    """The tests in which the change would have made a difference, at least to this expression."""

    @property
    def name(self):
        return f"{self.module}.{self.function}: {self.change}"


class Switchboard(importlib.abc.MetaPathFinder):
    def __init__(self, modules):
        self.modules, self.mutants = modules, []
        self.active = self.test = None

    def find_spec(self, name, path, target=None):
        if name not in self.modules:
            return None
        spec, board = importlib.machinery.PathFinder.find_spec(name, path), self

        class Loader(importlib.machinery.SourceFileLoader):
            def exec_module(self, module):
                tree = ast.fix_missing_locations(_Wiring(board, name).visit(ast.parse(self.get_source(name))))
                module._switch = board.switch
                exec(compile(tree, self.path, "exec"), vars(module))

        spec.loader = Loader(name, spec.origin)
        return spec

    def switch(self, number, value, instead):
        mutant = self.mutants[number]
        if mutant is self.active:
            return instead
        if self.test and bool(value) != instead:
            mutant.reached_by.add(self.test)
        return value


class _Wiring(ast.NodeTransformer):
    """A guard is an `if` that leaves or reports, a part of a condition, or a call that only checks."""

    def __init__(self, board, module):
        self._board, self._module, self._function = board, module, ""

    def visit_FunctionDef(self, node):
        outer, self._function = self._function, node.name
        self.generic_visit(node)
        self._function = outer
        return node

    def visit_Assert(self, node):
        return node

    def visit_If(self, node):
        last, is_compound = node.body[-1], isinstance(node.test, ast.BoolOp)
        is_report = isinstance(last, ast.Expr) and isinstance(last.value, ast.Yield)
        is_guard = is_report or isinstance(last, ast.Raise | ast.Return | ast.Continue) or node.orelse
        written, node.body, node.orelse = ast.unparse(node.test), self._each(node.body), self._each(node.orelse)
        node.test = self._parts(node.test)
        if is_guard and not is_compound:
            node.test = self._switched(node.test, False, f"never {written}")
        return node

    def visit_Return(self, node):
        if isinstance(node.value, ast.BoolOp) and isinstance(node.value.op, ast.And):
            node.value = self._parts(node.value)
        return node

    def visit_Expr(self, node):
        if not (isinstance(node.value, ast.Call) and _CHECKING.search(called := ast.unparse(node.value.func))):
            return node
        on = ast.copy_location(ast.Constant(True), node)
        return ast.copy_location(ast.If(self._switched(on, False, f"no {called}()"), [node], []), node)

    def _each(self, statements):
        return [self.visit(each) for each in statements]

    def _parts(self, condition):
        if isinstance(condition, ast.BoolOp):
            neutral, written = isinstance(condition.op, ast.And), map(ast.unparse, list(condition.values))
            condition.values = [
                self._parts(part) if isinstance(part, ast.BoolOp) else self._switched(part, neutral, f"without {text}")
                for part, text in zip(condition.values, written, strict=True)
            ]
        return condition

    def _switched(self, expression, instead, change):
        if not self._function:
            return expression
        mutant = Mutant(self._module, self._function, expression.lineno, change)
        while any(each.name == mutant.name for each in self._board.mutants):
            mutant.change += ", again"
        self._board.mutants.append(mutant)
        values = [ast.Constant(len(self._board.mutants) - 1), expression, ast.Constant(instead)]
        return ast.copy_location(ast.Call(ast.Name("_switch", ast.Load()), values, []), expression)
