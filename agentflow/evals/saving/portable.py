"""Making a case hold in another database: with its files' contents, and without one run's ids and times."""

import base64
from datetime import datetime
from typing import Any
from uuid import UUID

from agentflow.engine.models import Run
from agentflow.evals.cases import Table
from agentflow.evals.values import some
from audit import attachments

_UNSTEADY = object()


def with_files(case: Table, family: list[Run]) -> Table:
    """Each file with its content, since a reference is of no use in another database."""
    contents = {key: each for run in family for key, each in attachments.read_all(run.keyring, case).items()}

    def filled(value: Any) -> Any:
        if next(attachments.files_in(value), None) is value and value is not None and value["id"] in contents:
            return {"name": value["name"], "base64": base64.b64encode(contents[value["id"]]).decode()}
        if isinstance(value, dict):
            return {key: filled(item) for key, item in value.items()}
        return type(value)(map(filled, value)) if isinstance(value, list | tuple) else value

    stubs = [stub | {key: filled(stub[key]) for key in stub if key == "result"} for stub in case.get("stubs", ())]
    return dict(filled({key: value for key, value in case.items() if key != "stubs"})) | some(stubs=stubs)


def steady_table(table: Table, run_ids: list[str], first: datetime, last: datetime) -> Table:
    kept = steady(table, run_ids, first, last)
    return {} if kept is _UNSTEADY else dict(kept)


def steady(value: Any, run_ids: list[str], first: datetime, last: datetime) -> Any:
    """Without what no other run could have: these runs' ids, the times at which they ran, and the ids of files."""
    if isinstance(value, dict):
        is_file = next(attachments.files_in(value), None) is value
        items = {
            key: steady(item, run_ids, first, last) for key, item in value.items() if not (is_file and key == "id")
        }
        kept = {key: item for key, item in items.items() if item is not _UNSTEADY}
        return kept if kept or not value else _UNSTEADY
    if isinstance(value, list | tuple):
        listed = [steady(item, run_ids, first, last) for item in value]
        return _UNSTEADY if any(item is _UNSTEADY for item in listed) else type(value)(listed)
    if isinstance(value, datetime):
        return _UNSTEADY if value.tzinfo and first <= value <= last else value
    return _UNSTEADY if isinstance(value, str | UUID) and any(each in str(value) for each in run_ids) else value
