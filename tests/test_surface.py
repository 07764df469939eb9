import importlib
import pkgutil

import pytest

import agentflow
from tests import surface


def test_the_reference_lists_exactly_what_the_code_offers():
    listed, offered = surface.PAGE.read_text(), surface.written()
    assert surface.promises(listed) - surface.promises(offered) == set(), "Programs rely on these: put them back."
    assert listed == offered, "If the change is meant, and breaks no program, run `python -m tests.surface`."


@pytest.mark.parametrize("name", surface.MODULES)
def test_each_name_can_be_imported_and_has_the_members_that_are_promised(name):
    module = importlib.import_module(name)
    for each in module.__all__:
        assert getattr(module, each) is not None
    if module is agentflow:
        flow = agentflow.Workflow("sample", state=agentflow.AgentState, start="first")
        made = {"Workflow": flow, "Action": (action := agentflow.action(name="sample")(lambda: None))}
        made |= {"Call": action.call(), "Agent": agentflow.Agent("other", instructions="Help.")}
        made |= {"InvalidInput": agentflow.InvalidInput({}), "AgentState": agentflow.AgentState(prompt="Hello")}
        assert [(kind, each) for kind in made for each in surface.ONLY[kind] if not hasattr(made[kind], each)] == []


def test_the_packages_say_that_they_are_typed():
    assert all(pkgutil.get_data(package, "py.typed") is not None for package in ("agentflow", "approvals", "audit"))
