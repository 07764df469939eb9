"""Playing cases in the test's own process, and models that answer by what they are shown."""

from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel

from agentflow.evals import cases, checking
from agentflow.testing.evals import playing


def by_turn(*replies):
    """A model that gives its nth reply after n - 1 of its own, so that it can be joined at any turn."""

    async def respond(messages, info):
        reply = replies[min(sum(isinstance(each, ModelResponse) for each in messages), len(replies) - 1)]
        parts = reply if isinstance(reply, list) else [reply]
        return ModelResponse([TextPart(part) if isinstance(part, str) else part for part in parts])

    return FunctionModel(respond, model_name="a scripted model")


def checked(text):
    case = cases.read(text if "format = " in text else f"format = 1\n{text}")
    checking.check(case)
    return case


def play(text):
    return playing.play(checked(text))


def failures(text):
    outcome = play(text)
    assert outcome.trouble is None
    return [(each.place, each.expected, each.found) for each in outcome.failures]
