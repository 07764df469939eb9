"""An agent that refunds some orders in one reply, saves itself, and goes on from what it saved."""

import asyncio

from agents import Agent, Runner, RunState, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from agentflow.client.openai_agents import gated, resume
from tests.outside.agents import shop

set_tracing_disabled(True)


def agent_for(folder, orders, **terms):
    calls = [function_call("refund", shop.arguments(each), call_id=f"call_{at}") for at, each in enumerate(orders)]
    steps = [*([] if (folder / "saved.json").exists() else [calls]), [assistant_message("Finished.")]]
    return Agent(
        "support", model=ScriptedModel(steps), tools=[gated(shop.refund_into(folder), reviewers="finance", **terms)]
    )


def heard_by(agent):
    results = [each for each in agent.model.calls[-1].input if each.get("type") == "function_call_output"]
    return " | ".join(each["output"] for each in sorted(results, key=lambda each: each["call_id"]))


def work(folder, orders, **terms):
    agent, saved = agent_for(folder, orders, **terms), folder / "saved.json"

    async def run():
        if not saved.exists():
            saved.write_text((await Runner.run(agent, "Refund them.")).to_state().to_string())
        (folder / "paused").touch()
        await resume(agent, await RunState.from_string(agent, saved.read_text()), key=folder.name)

    asyncio.run(run())
    return heard_by(agent)
