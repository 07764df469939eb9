"""The public surface, read from the code. `python -m tests.surface` writes it into the reference."""

import argparse
import dataclasses
import importlib
import inspect
import itertools
import os
import re
import sys
import typing
from pathlib import Path

import django
from pydantic import BaseModel

PAGE = Path(__file__).parents[1] / "docs/reference/surface.md"
MODULES = [
    "agentflow",
    "agentflow.testing",
    "agentflow.client",
    "agentflow.client.langgraph",
    "agentflow.client.openai_agents",
    "agentflow.client.pydantic_ai",
    "agentflow.examples.rulebook",
]
# The other members of these are the engine's.
ONLY = {
    "Action": ["call", "name", "version"],
    "Agent": ["migrate_from", "model", "name", "start", "state", "version"],
    "AgentState": ["accepted", "by", "confidence", "data", "output", "prompt", "reasoning"],
    "Call": ["action", "arguments"],
    "InvalidInput": ["problems"],
    "RolledBack": ["left", "run", "undone"],
    "TryAgain": ["after"],
    "ApiError": ["status"],
    "NotApproved": ["obligation"],
    "Workflow": ["migrate_from", "name", "start", "state", "step", "version"],
    "McpServer": ["action", "credentials"],
    "Memory": ["read_notes", "write_note"],
    **{name: [] for name in ("AgentStep", "Move", "People", "Retry", "Tool", "Webhook")},
}
# A program gets these, and never makes one.
GIVEN = {
    *(f"agentflow.{name}" for name in ("Action", "AgentState", "Call", "Context", "Decision", "Failure", "File")),
    *(f"agentflow.{name}" for name in ("Move", "RolledBack", "Rows", "Started", "Tool")),
    *(f"agentflow.testing.{name}" for name in ("Effect", "Harness", "Request", "Run")),
    *(f"agentflow.client.{name}" for name in ("Approval", "Call", "Decision", "Obligation", "Run", "RunError")),
}
# By name. Programs call these, or messages and bookmarks hold them.
ROUTES = ("home", "metrics", "webhook", "slack-click", "sign-in", "sign-on-return", "inbox", "obligation", "run")
ROUTES += ("event", "story", "open-link", "welcome", "checkpoint", "restored", "finish-restore")
_BEGINS = "## Python"


def written():
    sections = {
        "Commands": ["| Command | Takes |", "|---|---|", *_commands(), "| `check` | `--deploy` |"],
        "Settings": [_listed(_settings())],
        "Routes": [
            "| Route | Parameters, and fields of the body |",
            "|---|---|",
            *_api(),
            "",
            "Besides: " + _listed(_routes()),
        ],
        "Event kinds": ["| Of | Kinds |", "|---|---|", *_events()],
    }
    rest = "".join(f"\n## {title}\n\n" + "\n".join(lines) + "\n" for title, lines in sections.items())
    return PAGE.read_text().partition(_BEGINS)[0] + _BEGINS + "\n" + "".join(map(_module, MODULES)) + rest


def promises(page):
    """Each thing that the page names, with its heading and its row."""
    found, heading = set(), ""
    for line in page.partition(_BEGINS)[2].splitlines():
        heading = line if line.startswith("#") else heading
        row = line.split("|")[1] if line.startswith("|") else ""
        found |= {(heading, row.strip(), name) for name in re.findall("`(.*?)`", line)}
    return found


def _listed(names):
    return ", ".join(f"`{name}`" for name in names)


def _module(name):
    module, rows = importlib.import_module(name), []
    for each in sorted(module.__all__, key=str.casefold):
        value = getattr(module, each)
        if not inspect.isclass(value):
            rows.append(f"| `{each}` | {_parameters(value) if inspect.isfunction(value) else ''} | |")
            continue
        members = _members(value)
        attributes = [member for member, found in members.items() if not inspect.isroutine(found)]
        is_made_by_users = each == "TryAgain" or not (issubclass(value, Exception) or f"{name}.{each}" in GIVEN)
        rows.append(f"| `{each}` | {_parameters(value) if is_made_by_users else ''} | {_listed(attributes)} |")
        rows += [
            f"| `{each}.{member}` | {_parameters(found)} | |"
            for member, found in members.items()
            if inspect.isroutine(found)
        ]
    return f"\n### `{name}`\n\n| Name | Takes | Has |\n|---|---|---|\n" + "\n".join(rows) + "\n"


def _members(kind):
    ours = [each for each in kind.__mro__ if each.__module__.startswith("agentflow")]
    names = {name for each in ours for name in [*vars(each), *inspect.get_annotations(each)]}
    names |= {name for each in ours for name in re.findall(r"self\.(\w+)(?=[\w., ]* = )", inspect.getsource(each))}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    if issubclass(kind, BaseModel):
        names = (names - set(dir(BaseModel))) | set(kind.model_fields)
    if kind.__module__ != "agentflow.client.records":
        names = ONLY.get(kind.__name__, names)
    return {name: getattr(kind, name, None) for name in sorted(names) if not name.startswith("_")}


def _parameters(function):
    """In order. `name=` can be left out, and after `*` the name must be given."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return ""
    words = []
    for each in parameters:
        if each.kind == each.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        if each.kind == each.VAR_KEYWORD and (unpacked := typing.get_args(each.annotation)):
            terms = unpacked[0]
            words += ["*"] * ("*" not in words)
            words += [term + "=" * (term not in terms.__required_keys__) for term in terms.__annotations__]
        elif each.name != "self" and not each.name.startswith("_"):
            words.append(stars + each.name + ("" if each.default is each.empty else "="))
    return _listed(words)


def _commands(parser=None, words=()):
    from agentflow.cli import arguments

    taken = []
    for action in (parser or arguments.parser())._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name in sorted(listed.dest for listed in action._choices_actions):
                yield from _commands(action.choices[name], (*words, name))
            return
        if action.dest != "help" and action.help != argparse.SUPPRESS:
            taken += action.option_strings or [str(action.metavar or action.dest).upper()]
    yield f"| `{' '.join(words)}` | {_listed(taken)} |"


def _settings():
    from agentflow.site.configuration import variables

    return sorted({*variables.NAMES, "AGENTFLOW_CREDENTIAL_*"} - {variables.SUPERVISED, "AGENTFLOW_DEMO"})


def _api():
    from agentflow.interfaces.rest.api import api

    described = api.get_openapi_schema()

    def fields(part):
        names = re.findall(r"#/components/schemas/(\w+)", str(part))
        return [field for name in names for field in described["components"]["schemas"][name].get("properties", ())]

    for path, methods in sorted(described["paths"].items()):
        for method, operation in sorted(methods.items()):
            asked = [each["name"] for each in operation.get("parameters", ()) if each["in"] == "query"]
            asked += fields(operation.get("requestBody", {}))
            yield f"| `{method.upper()} {path}` | {_listed(asked)} |"
    yield from ("", "| In an answer | Fields |", "|---|---|")
    for name, schema in sorted(described["components"]["schemas"].items()):
        if name.endswith("Out") and "properties" in schema:
            yield f"| {name.removesuffix('Out')} | {_listed(schema['properties'])} |"


def _routes():
    from django.urls import get_resolver

    known = get_resolver().reverse_dict
    named = ("/" + re.sub(r"%\((\w+)\)s", r"{\1}", known[name][0][0][0]) for name in ROUTES)
    return sorted(
        [
            *named,
            "/healthz",
            "/readyz",
            "/api/v1/docs",
            "/api/v1/openapi.json",
            "/mcp",
            "/a2a",
            "/.well-known/agent-card.json",
        ]
    )


def _events():
    from audit import sentences

    for family, kinds in itertools.groupby(sorted(sentences.labels()), lambda kind: kind.partition(".")[0]):
        yield f"| {family} | {_listed(kinds)} |"


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "agentflow.site.settings"
    django.setup()
    page = written()
    if lost := promises(PAGE.read_text()) - promises(page):
        sys.exit("Programs may rely on these, so they must stay:\n" + "\n".join(map(" ".join, sorted(lost))))
    PAGE.write_text(page)
