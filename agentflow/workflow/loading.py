"""Importing users' workflow files and modules, and reporting any mistake in them with its file and line."""

import importlib
import importlib.util
import pkgutil
import sys
import sysconfig
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from agentflow.workflow.actions import actions
from agentflow.workflow.definition import Workflow, workflows
from agentflow.workflow.errors import DefinitionError

_PACKAGE = Path(__file__).parent.parent
_NOT_THE_AUTHORS = (
    "<",
    str(_PACKAGE / "workflow"),
    str(_PACKAGE / "agents"),
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib")),
)


def load(sources: Sequence[str], directory: Path) -> None:
    """Import each file or module, looking for both from `directory`, and check all that they define."""
    for source in sources:
        known = len(workflows.entries)
        try:
            module = _import(source, directory)
            if len(workflows.entries) == known and not _holds_workflow(module):
                parts = _import_parts(module)
                if not any(map(_holds_workflow, parts)):
                    raise DefinitionError("It defines no workflow.")
        except Exception as error:
            raise DefinitionError(f"{authors_line(error) or source}: {_one_line(error)}") from error
    for workflow in workflows.entries.values():
        workflow.check()
    for action in actions.entries.values():
        action.check()


def authors_line(error: BaseException) -> str | None:
    """The innermost place in a traceback that is neither ours nor a library's."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno}"
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(_NOT_THE_AUTHORS)]
    return f"{frames[-1].filename}:{frames[-1].lineno}" if frames else None


def _one_line(error: Exception) -> str:
    message = " ".join((error.msg if isinstance(error, SyntaxError) else str(error)).split())
    return message if isinstance(error, DefinitionError) else f"{type(error).__name__}: {message}"


def _holds_workflow(module: ModuleType) -> bool:
    return any(isinstance(value, Workflow) for value in vars(module).values())


def _import_parts(package: ModuleType) -> list[ModuleType]:
    parts = pkgutil.iter_modules(getattr(package, "__path__", []))
    return [importlib.import_module(f"{package.__name__}.{p.name}") for p in parts if not p.name.startswith("_")]


def _import(source: str, directory: Path) -> ModuleType:
    if not source.endswith(".py") and "/" not in source:
        _search(directory)
        return importlib.import_module(source)
    path = (directory / source).resolve()
    if not path.is_file() or path.suffix != ".py":
        raise DefinitionError("There is no such Python file.")
    _search(path.parent)
    # Under its own name where that is free, so that a neighbour which imports it gets the same module.
    found = importlib.util.find_spec(path.stem) if path.stem.isidentifier() and path.stem != "__main__" else None
    if found and found.origin and Path(found.origin).resolve() == path:
        return importlib.import_module(path.stem)
    spec = importlib.util.spec_from_file_location(f"_agentflow_file_{len(sys.modules)}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _search(directory: Path) -> None:
    # Last, so that a user's `email.py` or `audit.py` cannot take the place of what we import.
    if str(directory) not in sys.path:
        sys.path.append(str(directory))
    importlib.invalidate_caches()
