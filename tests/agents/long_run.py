"""An agent that takes a note at every turn, and how much that sends and stores."""

import json
import random
from types import SimpleNamespace

from django.db import connection
from pydantic_ai.messages import ToolCallPart

from agentflow import Agent, action, ungated
from tests.agents.scripted import Script, calls


def tokens_sent(messages, info):
    """Counted apart from the product: all the text of a request, at three bytes a token."""
    tools = [(each.name, each.description, each.parameters_json_schema) for each in info.function_tools]
    parts = [part for message in messages for part in message.parts]
    texts = [
        part.tool_name + part.args_as_json_str() if isinstance(part, ToolCallPart) else part.content for part in parts
    ]
    return len("".join([info.instructions, json.dumps(tools), *texts]).encode()) // 3


def stored_bytes():
    tables = ("audit_event", "engine_message", "engine_effect", "engine_run")
    with connection.cursor() as cursor:
        sums = (f"(SELECT coalesce(sum(pg_column_size(t.*)), 0) FROM {table} t)" for table in tables)
        cursor.execute("SELECT " + " + ".join(sums))
        return cursor.fetchone()[0]


def define_long_run(turns, policy, budget, at_turn=lambda turn: None):
    noted, sent, summaries, chance = [], [], [], random.Random(1)

    @action
    def note(number: int) -> str:
        noted.append(number)
        if number % (turns // 4) == 0:
            at_turn(number)
        return chance.randbytes(chance.choice([50, 100, 600])).hex()

    def respond(messages, info):
        sent.append(tokens_sent(messages, info))
        if not info.function_tools:
            summaries.append(messages[0].parts[0].content)
            return f"Summary {len(summaries)}."
        return ["Next.", calls("note", number=len(noted) + 1)] if len(noted) < turns else "Done."

    script = Script(*[respond] * (3 * turns))
    options = {"context_tokens": budget, "compaction": policy, "max_turns": turns + 1}
    agent = Agent("long", instructions="Take notes.", tools=[ungated(note)], model=script.model, **options)
    return SimpleNamespace(agent=agent, script=script, noted=noted, sent=sent, summaries=summaries)
