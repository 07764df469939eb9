"""Tables that every area of the suite adds to, each from a module in its own folder."""

import importlib
from pathlib import Path


def gathered(module, table):
    folders = sorted(path.parent.name for path in Path(__file__).parents[1].glob(f"*/{module}.py"))
    tables = [getattr(importlib.import_module(f"tests.{folder}.{module}"), table) for folder in folders]
    return {name: row for each in tables for name, row in each.items()}
