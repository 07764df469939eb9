import json
import re
import sys
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo
from pydantic import create_model

from agentflow import Workflow, wait_for
from agentflow.accounts import people
from agentflow.attention.line import Kind
from agentflow.engine import signals, starting
from agentflow.workflow import loading
from agentflow.workflow.definition import workflows
from tests.agents.scripted import NAME, PROMPT, Script, calls, output
from tests.agents.test_handoffs import plan
from tests.support.receiver import Receiver

ROOT = Path(__file__).resolve().parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("deploy/*.md")])


def python_in(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


def shell_in(page):
    return re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def load_code(code):
        (tmp_path / "from-the-docs.py").write_text(code)
        loading.load(["from-the-docs.py"], tmp_path)

    return load_code


# `tests/outside/test_manual.py` and `tests/testing/test_plugin.py` run these.
RUN_ELSEWHERE = ("integrating.md", "client.md", "mcp.md", "a2a.md", "testing.md")


@pytest.mark.parametrize(
    "code",
    [pytest.param(code, id=page.name) for page in PAGES if page.name not in RUN_ELSEWHERE for code in python_in(page)],
)
def test_each_python_block_is_a_workflow_file(load, code):
    known = set(workflows.entries)
    load(code)
    assert set(workflows.entries) - known


def test_the_workflow_of_the_manual_runs(engine, load):
    load(*python_in(ROOT / "docs/building/workflows.md"))
    sent, kept = (engine.start(workflows.get("return", 1), {"order": order}) for order in "AB")
    signals.send(sent.id, "parcel", None, "sample-operator")
    assert engine.work(sent).read_state().value["receipt"] == "receipt for A"
    assert engine.after(kept, days=31).ending == {"note": "The parcel never came."}


def test_the_sale_of_the_manual_is_declined_and_then_charged_once(engine, load):
    load(python_in(ROOT / "docs/building/actions.md")[0])
    runs = [engine.start(workflows.get("sale", 1), {"order": "A", "amount": amount}) for amount in (501, 5, 6)]
    declined, charged, again = (run.ending["note"] for run in runs)
    assert (declined, charged.split()[0], "duplicate" in again) == ("The card was declined.", "receipt", True)


def test_the_grant_of_the_manual_is_paid_only_if_approved(engine, cast, load):
    load(python_in(ROOT / "docs/building/asking.md")[0])
    approved, ignored = (engine.start(workflows.get("grant", 1), {"amount": 20}) for _ in range(2))
    assert engine.approve(approved, cast.reviewer).ending == {"note": "Paid 20"}
    assert engine.after(ignored, days=3).ending == {"note": "The request was expired."}


def test_the_table_of_the_manual_is_added_up_without_its_bad_row(engine, load):
    load(*python_in(ROOT / "docs/building/tables.md"))
    file = {"name": "a.csv", "text": "Person;Amount\nA;1.200,50\nB;much\nC;1.000"}
    run = engine.start(workflows.get("expenses", 1), {"file": file})
    assert (run.ending["note"], list(run.read_state().value["bad_rows"])) == ("2200.50 in all", [3])


@pytest.mark.parametrize(
    ("page", "name", "replies", "told"),
    [
        ("context", "archivist", [], PROMPT["prompt"]),
        ("credentials", "treasurer", [calls("balance", account="1")], "Asked with 1 header."),
    ],
)
def test_the_small_agents_of_the_manual_run(engine, load, monkeypatch, page, name, replies, told):
    monkeypatch.setenv("AGENTFLOW_CREDENTIAL_BANK", "a sample key of the bank")
    load(*python_in(ROOT / f"docs/building/{page}.md"))
    agent, script = workflows.get(name, 1), Script(*replies, "Done.")
    agent.model = script.model
    assert (output(engine.start(agent, PROMPT)), script.told) == ("Done.", [told])


def test_the_budget_of_the_manual_counts_a_search_and_asks_at_its_limit(engine, load, monkeypatch):
    load(*python_in(ROOT / "docs/building/costs.md"))
    agent = workflows.get("researcher", 1)
    agent.model = Script([calls("search", query=str(number)) for number in range(41)]).model
    monkeypatch.setenv("AGENTFLOW_PRICES", json.dumps({NAME: {"input": 0, "output": 0}}))
    run = engine.start(agent, PROMPT)
    assert (run.stand, run.effects.filter(action="search", status="done").count()) == ("budget", 40)


def test_the_claim_of_the_manual_is_sent_back_answered_edited_and_released(engine, cast, load):
    load(python_in(ROOT / "docs/building/asking.md")[1])
    run = engine.start(workflows.get("damage-claim", 1), {"amount": "900"})
    engine.decide(engine.pending(run)[0], cast.reviewer, "return", comment="A photo, please.")
    assert "A photo, please." in str(engine.pending(engine.work(run))[0].request["evidence"])
    proof = {"photo": {"name": "a.png", "text": "…"}, "repair_cost": "800"}
    engine.decide(engine.pending(engine.work(run))[0], cast.reviewer, "answer", answer=proof)
    engine.decide(engine.pending(engine.work(run))[0], cast.reviewer, arguments={"amount": 1200}, conditions=["Sign"])
    engine.approve(run, people.add("sample-director", ["reviewer"], ["directors"]))
    signals.send(run.id, "conditions-met", None, "sample-operator")
    assert engine.work(run).ending == {"note": "Paid 1200"}


def test_the_booking_of_the_manual_is_rolled_back(engine, load):
    load(python_in(ROOT / "docs/building/actions.md")[1])
    stay = workflows.get("stay", 1)
    assert "precondition" in engine.start(stay, {"room": "13"}).ending["note"]
    run = engine.start(stay, {"room": "12"})
    signals.send(run.id, "called-off", None, "sample-operator")
    engine.approve(engine.work(run).children.get(), people.add("sample-booker", ["reviewer"], ["travel"]))
    assert (engine.fresh(run).status, run.effects.get().status) == ("completed", "undone")


def test_the_migration_of_the_manual_carries_a_run_on(engine, load):
    old = Workflow("claim", state=create_model("Claim", cents=int), start="await_receipt")
    old.step(name="await_receipt", to="pay")(lambda state, ctx: wait_for("receipt", then="pay"))
    old.step(name="pay")(lambda state, ctx: None)
    run = engine.start(old, {"cents": 1010})
    del workflows.entries["claim", 1]
    load(*python_in(ROOT / "docs/building/deploying.md"))
    signals.send(run.id, "receipt", None, "sample-operator")
    assert engine.advance(run).ending == {"note": "Settled 10.10"}


def test_the_first_agent_of_the_manual_is_short_and_runs(engine, cast, load):
    code = python_in(ROOT / "docs/building/agents.md")[0]
    load(code)
    agent = workflows.get("helpdesk", 1)
    agent.model = Script(calls("delivery", order="7"), calls("give_back", order="7", amount=120), "Refunded.").model
    run = engine.approve(engine.start(agent, PROMPT), cast.reviewer)
    assert (output(run), len(code.splitlines()) < 25) == ("Refunded.", True)


def test_the_steps_of_the_manual_run(engine, load):
    load(python_in(ROOT / "docs/building/agents.md")[1])
    agent = workflows.get("hiring", 1)
    agent.model = Script(calls("send_welcome", name="Sample"), calls("create_account", name="Sample"), "Ready.").model
    run = engine.start(agent, PROMPT | {"data": {"name": "Sample"}})
    signals.send(run.id, "signed", None, "sample-operator")
    run = engine.approve(engine.work(run), people.add("sample-it", ["reviewer"], ["it"]))
    assert (output(run), run.read_state().value["data"]["account"]) == ("Ready.", "sample")


def test_the_handoff_of_the_manual_runs(engine, cast, load):
    load(*python_in(ROOT / "docs/building/handoffs.md"))
    clerk, specialist = workflows.get("clerk", 1), workflows.get("specialist", 1)
    clerk.model = Script(calls("pay", invoice="INV-42"), *["Done."] * 3).model
    specialist.model = Script(plan("send_receipt"), calls("send_receipt", invoice="INV-42"), "Sent.").model
    assert output(engine.approve(engine.start(clerk, PROMPT), cast.reviewer)) == "Sent."


def test_each_promise_names_a_test_that_exists():
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs/reference/guarantees.md").read_text())
    assert named and [name for name in named if f"def {name}(" not in tests] == []


def test_operators_are_told_what_to_do_for_each_alert():
    rules = re.findall(r"- alert: (\w+)", (ROOT / "deploy/alerts.yml").read_text())
    told = re.findall(r"`(\w+)`", (ROOT / "docs/operating/alerts.md").read_text())
    assert rules and {*rules, *Kind} - set(told) == set()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_each_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_manual_reaches_a_database_and_a_service_and_a_repeat_adds_nothing(engine, load, variables, monkeypatch):
    load(*python_in(ROOT / "docs/building/connecting.md"))
    address = make_conninfo(variables["DATABASE_URL"], dbname="postgres")
    with psycopg.connect(address, autocommit=True) as shop, Receiver() as texting:
        shop.execute("CREATE TABLE points (key text PRIMARY KEY, customer text, points int)")
        monkeypatch.setenv("AGENTFLOW_CREDENTIAL_SHOP_DATABASE", address)
        monkeypatch.setenv("AGENTFLOW_CREDENTIAL_TEXTING_URL", texting.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        texting.script = [(500, {})]
        run = starting.start(workflows.get("reward", 1), {"customer": "sample", "points": 5}, started_by="owner")[0]
        shop.execute("INSERT INTO points VALUES (%s, 'sample', 5)", [f"{run.id}-1"])
        assert engine.work(run).stand == "doubt"
        assert [b"You have 5 points." in each.body for each in texting.requests] == [True]


def test_the_index_leads_to_every_page():
    def linked(page):
        return {(page.parent / name).resolve() for name in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())}

    index = ROOT / "docs/README.md"
    assert (
        set(ROOT.glob("docs/**/*.md")) - {index} - linked(index) - linked(ROOT / "docs/examples/examples.md") == set()
    )
