"""What a gateway is told: whom it stands in front of, and what becomes of each tool."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from agentflow.client.gates import digest
from agentflow.gateway.upstream import Target


@dataclass(frozen=True, kw_only=True)
class Setup:
    name: str
    target: Target
    terms: Mapping[str, Any]
    passing: Sequence[str] = ()
    refused: Sequence[str] = ()
    is_editable: bool = False
    hold: timedelta
    call_timeout: timedelta

    def refuses(self, tool: str) -> bool:
        return any(fnmatchcase(tool, each) for each in self.refused)

    def passes(self, tool: str) -> bool:
        return any(fnmatchcase(tool, each) for each in self.passing) and not self.refuses(tool)

    def unmatched(self, tools: Sequence[str]) -> list[str]:
        return [each for each in (*self.passing, *self.refused) if not any(fnmatchcase(tool, each) for tool in tools)]

    def action_of(self, tool: str) -> str:
        return f"{self.name}.{quote(tool, safe='/:', errors='replace').replace('~', '%7E')}"

    @cached_property
    def identity(self) -> str:
        """Two gateways may have one name, and an approval for one server must not be spent on the other."""
        place = self.target.url or [*self.target.command, str(Path.cwd())]
        return digest([self.name, place])[:16]
