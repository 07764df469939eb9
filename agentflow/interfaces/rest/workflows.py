"""The route that lists the loaded workflows, and what each takes as input."""

from typing import Any

from django.http import HttpResponse
from ninja import Query, Router
from pydantic import BaseModel, Field
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from agentflow.accounts.scopes import Scope
from agentflow.engine import access
from agentflow.interfaces.problems import Problem
from agentflow.interfaces.rest import paging
from agentflow.interfaces.rest.authentication import BearerToken, Call
from agentflow.interfaces.rest.problems import documented
from agentflow.workflow.definition import Workflow, workflows
from agentflow.workflow.files import File

router = Router(tags=["Workflows"])


class WorkflowOut(BaseModel):
    name: str
    version: int
    description: str
    start: str
    steps: dict[str, list[str]] = Field(description="Each step, and the steps that it may lead to.")
    input_schema: dict[str, Any] = Field(description="The JSON Schema of `input`, for starting a run.")


class WorkflowPage(paging.Page):
    items: list[WorkflowOut]


@router.get("/workflows", auth=BearerToken(Scope.START_RUNS), response={200: WorkflowPage, **documented()})
def list_workflows(request: Call, query: Query[paging.Paging]) -> HttpResponse:
    """The newest version of each workflow, by name."""
    if not access.sees_runs(request.auth):
        raise Problem(403, "Listing workflows takes a role that can start or read runs.")
    loaded = workflows.newest()
    return paging.of_names(list(loaded), query, lambda name: _describe(loaded[name]))


def summaries() -> list[dict[str, Any]]:
    """For another agent, which has no use for the steps."""
    described = (_describe(workflow) for _, workflow in sorted(workflows.newest().items()))
    return [{part: each[part] for part in ("name", "description", "input_schema")} for each in described]


def _describe(workflow: Workflow[Any]) -> dict[str, Any]:
    schema = workflow.state.model_json_schema(schema_generator=_InputSchema)
    if "extra" not in workflow.state.model_config and "properties" in schema:
        schema["additionalProperties"] = False
    return {
        "name": workflow.name,
        "version": workflow.version,
        "description": workflow.description,
        "start": workflow.first_step,
        "steps": {name: step.to for name, step in workflow.steps.items()},
        "input_schema": schema,
    }


class _InputSchema(GenerateJsonSchema):
    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        """A file is sent with its content, not as the reference that the state then holds."""
        if not issubclass(schema["cls"], File):
            return super().model_schema(schema)
        return {
            "title": "File",
            "type": "object",
            "properties": {name: {"type": "string"} for name in ("name", "base64", "text")},
            "required": ["name"],
            "anyOf": [{"required": ["base64"]}, {"required": ["text"]}],
        }

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaValue:
        """One field that JSON Schema cannot describe must not hide every workflow."""
        return {}
