"""The sub-agent that opens a hire's accounts."""

import json
import re

from pydantic import BaseModel, Field

from agentflow import Agent, ungated

from ..rulebook import Results, Turn, model_or
from .actions import open_account


class Provisioned(BaseModel):
    summary: str = Field(max_length=600, description="Which accounts were opened, and why those.")


def by_role(prompt: str, results: Results) -> Turn:
    hire = json.loads(prompt)
    further = {"code": r"engineer|develop|programm", "crm": r"sales|support|account manager"}
    systems = ["mail", "chat", *(system for system, roles in further.items() if re.search(roles, hire["role"].lower()))]
    if left := systems[len(results.get("open_account", [])) :]:
        return f"Next is {left[0]}.", "open_account", {"hire": hire["hire"], "system": left[0]}
    opened = [each for each in results["open_account"] if each in systems]
    return "That is all.", "final_result", {"summary": f"Opened {', '.join(opened)}."}


provisioner = Agent(
    "onboarding.provision",
    instructions=(
        "You get a new hire's id and role, as JSON. Open mail and chat for everyone, code for those who write "
        "software, and crm for those who deal with customers. Open nothing else."
    ),
    tools=[ungated(open_account)],
    # Its starter names the hire as accepted, so no model can open an account for anyone else.
    choices=["hire"],
    output=Provisioned,
    model=model_or(by_role),
    max_turns=10,
    title=lambda state: "Accounts for a new hire",
    description="Opens accounts for onboarding, which starts it.",
)
