import json
from typing import NamedTuple

import pytest

from agentflow.cli.main import main
from tests.interfaces.conftest import api
from tests.pages.conftest import visitor

__all__ = ["api", "visitor"]


class Ended(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def items(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def agentflow(database, capsys, monkeypatch):
    """Runs a command in this process: as the owner, `by` an account, or with a `token`."""
    from agentflow.accounts import tokens

    monkeypatch.setenv("COLUMNS", "120")

    def run(*words, by=None, token=None):
        monkeypatch.delenv("AGENTFLOW_TOKEN", raising=False)
        if by or token is not None:
            monkeypatch.setenv("AGENTFLOW_TOKEN", tokens.issue(by) if by else token)
        with pytest.raises(SystemExit) as ended:
            main([str(word) for word in words])
        out, err = capsys.readouterr()
        code = ended.value.code
        return Ended(1, out, err + code) if isinstance(code, str) else Ended(code or 0, out, err)

    return run
