"""What the examples do with no model: they follow fixed rules, and say so wherever a model would be named."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelMessage, ModelResponse
    from pydantic_ai.models import Model

__all__ = ["model_or"]

RULES = "Fixed rules, not a model"
SCRIPT = "Scripted sample model, not a real one"

Results = dict[str, list[str]]
"""What each tool has answered so far, oldest first."""
Turn = tuple[str, str | None, dict[str, Any]]
"""What the rules say, the tool that they call if any, and its arguments."""


def configured_model() -> str:
    return os.environ.get("AGENTFLOW_MODEL", "").strip()


def model_or(rules: Callable[[str, Results], Turn], name: str = RULES) -> Callable[[], "str | Model"]:
    """For an agent's `model=`. With none configured, `rules` takes each turn, from the prompt and the results."""

    def choose() -> "str | Model":
        # Imported late, so that loading an example does not load pydantic-ai.
        from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart, UserPromptPart
        from pydantic_ai.models.function import FunctionModel

        async def respond(messages: "list[ModelMessage]", info: object) -> "ModelResponse":
            parts = [part for message in messages for part in message.parts]
            prompt = next(str(part.content) for part in parts if isinstance(part, UserPromptPart))
            results: Results = {}
            for part in parts:
                if isinstance(part, ToolReturnPart):
                    results.setdefault(part.tool_name, []).append(str(part.content))
            words, tool, arguments = rules(prompt, results)
            return ModelResponse([TextPart(words), *([ToolCallPart(tool, arguments)] if tool else [])])

        return configured_model() or FunctionModel(respond, model_name=name)

    return choose
