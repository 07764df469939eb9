import json
from datetime import timedelta

import pytest

from agentflow import Agent, DefinitionError, InvalidInput, McpServer, gated
from tests.agents.scripted import PROMPT, Script, calls
from tests.outside.commands import SAMPLE


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    file = tmp_path_factory.mktemp("catalog") / "files.json"
    assert McpServer("files", [*SAMPLE, "unused"], catalog=file)._tools
    return file


@pytest.fixture
def files(tmp_path, catalog, monkeypatch):
    monkeypatch.setenv("AGENTFLOW_CREDENTIAL_DISK", "a sample secret")
    return McpServer("files", [*SAMPLE, tmp_path / "calls"], env={"DISK_KEY": "disk"}, catalog=catalog)


def agent_with(files, *replies):
    write = gated(files.action("write"), reviewers="finance", timeout=timedelta(days=1), editable=["times"])
    tools, script = [files.action("read", read_only=True), write], Script(*replies)
    return Agent("scribe", instructions="Write.", tools=tools, model=script.model, credentials=files.credentials)


def test_an_agent_reads_unasked_and_its_write_waits_and_runs_as_edited(engine, cast, files, tmp_path):
    agent = agent_with(files, calls("files_read", name="DISK_KEY"), calls("files_write", text="a"), "Written.")
    [asked] = engine.pending(run := engine.start(agent, PROMPT))
    assert (asked.request["arguments"], (tmp_path / "calls").exists()) == (
        {"text": "a", "times": 1, "more": None},
        False,
    )
    engine.decide(asked, cast.reviewer, arguments={"times": "3"})
    assert (engine.work(run).status, (tmp_path / "calls").read_text()) == ("completed", "a 3\n")
    read = json.dumps(run.effects.get(action="files_read").outcome)
    assert "unset" not in read and "a sample secret" not in read


@pytest.mark.parametrize(("text", "status"), [("die", "in_doubt"), ("refuse", "failed")])
def test_a_server_that_dies_leaves_a_doubt_and_one_that_says_no_does_not(engine, cast, files, text, status):
    run = engine.approve(
        engine.start(agent_with(files, calls("files_write", text=text), "Sorry."), PROMPT), cast.reviewer
    )
    assert run.effects.get(action="files_write").status == status


def test_with_a_catalog_it_loads_while_the_server_is_down_and_a_call_is_tried_again(engine, cast, catalog):
    files = McpServer("files", ["no-such-server"], catalog=catalog)
    run = engine.approve(engine.start(agent_with(files, calls("files_write", text="a")), PROMPT), cast.reviewer)
    effect = run.effects.get(action="files_write")
    assert (effect.status, effect.attempts) == ("intended", 1)


def test_arguments_are_held_to_the_servers_schema_and_its_claims_count_for_nothing(files):
    write = files.action("write")
    assert write.call(text="a", more=[{"text": "b"}]).arguments["more"] == [{"text": "b"}]
    with pytest.raises(InvalidInput, match='"text" is a required property'):
        write.call(text="a", more=[{}])
    with pytest.raises(DefinitionError, match="writes, so say whether"):
        Agent("scribe", instructions="Write.", tools=[write])
    with pytest.raises(DefinitionError, match="has no tool 'other', only read, write"):
        files.action("other")
    with pytest.raises(DefinitionError, match="lists no tools: No such file"):
        McpServer("none", ["no-such-server"]).action("read")


def test_a_name_that_python_cannot_take_is_still_an_argument(tmp_path):
    schema = {"properties": {"from": {"type": "string"}, "dry-run": {"type": "boolean"}}, "required": ["from"]}
    (catalog := tmp_path / "tools.json").write_text(json.dumps([{"name": "move.it", "inputSchema": schema}]))
    move = McpServer("files", ["unused"], catalog=catalog).action("move.it")
    assert (move.name, move.parameter_names) == ("files_move_it", ["from_", "dry_run"])
