"""An MCP server's tools as actions, for workflows and agents of our own."""

import asyncio
import inspect
import json
import keyword
import os
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, WithJsonSchema

from agentflow.workflow import json_schemas
from agentflow.workflow.actions import Action, action
from agentflow.workflow.credentials import credential, require_names, variable_of
from agentflow.workflow.errors import DefinitionError, NotDone, TryAgain
from agentflow.workflow.requirements import require_name
from audit import codec

if TYPE_CHECKING:
    from agentflow.gateway.upstream import Target

_TYPES: dict[str, Any] = {"string": str, "integer": int, "number": int | float, "boolean": bool}
_DEEPEST = 4


class McpServer:
    """`where` is an address, or a command as a list of words.

    `token` names the credential that is sent to an address, and `env` that for each variable of a command.
    `catalog` is a file that keeps the tools' descriptions. Once it is written, the server need not be up to load this.
    """

    def __init__(
        self,
        name: str,
        where: str | Sequence[str],
        *,
        token: str | None = None,
        env: Mapping[str, str] | None = None,
        catalog: str | os.PathLike[str] | None = None,
    ) -> None:
        self.name = require_name(name, "An MCP server's name")
        if not where or (isinstance(where, str) and not where.startswith(("http://", "https://"))):
            raise DefinitionError('An MCP server is at an address, or is a command such as ["mcp-server-git"].')
        self._where, self._token, self._env = where, token, dict(env or {})
        self._catalog = Path(catalog) if catalog else None
        self.credentials = require_names([*self._env.values(), *([token] if token else [])])
        """For the `credentials=` of the agent or workflow that uses it."""

    def action(self, tool: str, *, read_only: bool = False, name: str | None = None, **options: Any) -> Action:
        """One tool, named SERVER_TOOL. What the server claims of it counts for nothing. `options` are `@action`'s."""
        if (listed := self._tools.get(tool)) is None:
            raise DefinitionError(f"The MCP server {self.name!r} has no tool {tool!r}, only {', '.join(self._tools)}.")
        if options.get("idempotent"):
            raise DefinitionError("MCP has no idempotency key, so a tool cannot be idempotent. Give it reconcile=.")
        schema = listed["inputSchema"]
        names = {_as_parameter(each): each for each in schema.get("properties", {})}
        patience: timedelta = options.setdefault("timeout", timedelta(minutes=10))

        async def call(**given: Any) -> Any:
            left_out = {
                each for each, value in given.items() if value is None and names[each] not in schema.get("required", ())
            }
            arguments = {names[each]: codec.plain(value) for each, value in given.items() if each not in left_out}
            return await self._call(tool, arguments, patience)

        parameters = [_parameter(each, original, schema) for each, original in names.items()]
        call.__doc__, call.__annotations__ = listed.get("description"), {p.name: p.annotation for p in parameters}
        call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        name = name or re.sub(
            r"[^A-Za-z0-9_-]", "_", tool if tool.startswith(f"{self.name}_") else f"{self.name}_{tool}"
        )
        return action(name=name, read_only=read_only, credentials=self.credentials, **options)(call)

    @cached_property
    def _tools(self) -> dict[str, Any]:
        if self._catalog and self._catalog.exists():
            try:
                return {each["name"]: each for each in json.loads(self._catalog.read_bytes())}
            except (ValueError, LookupError, TypeError):
                raise DefinitionError(
                    f"{self._catalog} is not a list of tools. Delete it to have it written."
                ) from None
        try:
            # On a thread of its own, since this one may have an event loop.
            with ThreadPoolExecutor(1) as pool:
                tools = pool.submit(asyncio.run, self._list()).result()
        except ImportError:
            raise DefinitionError("McpServer needs agentflow's extra `mcp`.") from None
        if self._catalog:
            draft = self._catalog.with_name(f".{self._catalog.name}.{os.getpid()}")
            draft.write_text(json.dumps(tools, indent=1))
            draft.replace(self._catalog)
        return {each["name"]: each for each in tools}

    async def _list(self) -> list[dict[str, Any]]:
        from agentflow.gateway import upstream

        try:
            async with upstream.connected(self._target(lambda name: os.environ.get(variable_of(name), ""))) as client:
                tools = await upstream.all_tools(client)
        except Exception as error:
            raise DefinitionError(f"The MCP server {self.name!r} lists no tools: {upstream.cause_of(error)}") from None
        return [each.model_dump(by_alias=True, include={"name", "description", "input_schema"}) for each in tools]

    async def _call(self, tool: str, arguments: dict[str, Any], patience: timedelta) -> Any:
        """Each call has a connection of its own, so that none can outlive its attempt."""
        from agentflow.gateway import upstream

        target, result, was_sent = self._target(credential), None, False
        try:
            async with upstream.connected(target) as client:
                was_sent = True
                result = await client.call_tool(tool, arguments, patience.total_seconds())
        except Exception as raised:
            error = upstream.first_of(raised)
            if not was_sent:
                raise TryAgain(f"The MCP server {self.name} cannot be reached: {upstream.cause_of(error)}") from None
            if result is None:
                raise (NotDone(str(error)) if upstream.was_not_taken_up(error) else error) from None
        assert result is not None
        if result.is_error:
            raise NotDone(upstream.text_of(result))
        return upstream.text_of(result) if result.structured_content is None else result.structured_content

    def _target(self, read: Callable[[str], str]) -> "Target":
        from agentflow.gateway.upstream import Target

        if isinstance(self._where, str):
            return Target(url=self._where, token=read(self._token) if self._token else "")
        environment = {variable: read(name) for variable, name in self._env.items()}
        return Target(command=[os.fspath(each) for each in self._where], environment=environment)


def _as_parameter(name: str) -> str:
    """Such as `from`, or `dry-run`."""
    plain = re.sub(r"\W|^(?=\d)|^$", "_", name, flags=re.ASCII)
    return f"{plain}_" if keyword.iskeyword(plain) or plain == "idempotency_key" else plain


def _parameter(name: str, original: str, whole: Mapping[str, Any]) -> inspect.Parameter:
    schema, is_required = _inlined(whole["properties"][original], whole, 0), original in whole.get("required", ())
    schema = schema if isinstance(schema, dict) else {}
    try:
        checker = json_schemas.checker({**({"$schema": whole["$schema"]} if "$schema" in whole else {}), **schema})
    except ValueError as error:
        raise DefinitionError(f"The schema of the argument {original!r} cannot be used: {error}") from None

    def check(value: Any) -> Any:
        if (value is not None or is_required) and (faults := json_schemas.faults(checker, codec.plain(value))):
            raise ValueError("; ".join(f"{path}: {why}" if path else why for path, why in faults.items()))
        return value

    kind = _TYPES.get(str(schema.get("type")), Any)
    parts = kind if is_required or kind is Any else kind | None, AfterValidator(check), WithJsonSchema(schema)
    annotation: Any = Annotated[parts]
    default = inspect.Parameter.empty if is_required else schema.get("default")
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _inlined(part: Any, whole: Mapping[str, Any], depth: int) -> Any:
    """Each argument's schema stands alone. One that holds itself takes anything from some depth on."""
    if isinstance(part, list):
        return [_inlined(each, whole, depth) for each in part]
    if not isinstance(part, dict):
        return part
    inner = {name: _inlined(item, whole, depth) for name, item in part.items()}
    if not isinstance(reference := inner.get("$ref"), str):
        return inner
    found: Any = whole if reference.startswith("#") and depth < _DEEPEST else {}
    for step in reference.split("/")[1:]:
        found = found.get(step, {}) if isinstance(found, dict) else {}
    del inner["$ref"]
    return {**(_inlined(found, whole, depth + 1) if isinstance(found, dict) else {}), **inner}
