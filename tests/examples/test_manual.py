"""The commands on each example's page, as they are written, with the demo's sample files."""

import shlex
from datetime import date

import pytest

from agentflow.cli.main import main
from agentflow.engine.models import Run
from agentflow.examples.contract_review import samples as contracts
from agentflow.examples.incident import samples as outage
from agentflow.examples.literature_review import samples as papers
from agentflow.examples.loan_review import samples as loans
from agentflow.examples.onboarding import onboarding
from agentflow.examples.pay_invoice import samples as invoices
from approvals.models import Obligation
from tests.test_docs import ROOT, shell_in

ASKED = {
    "pay-invoice": "reply to the dispute of SP-5602",
    "loan-review": "Lend DEM",
    onboarding.name: "Order hardware for H-9",
    "incident": "Roll sample-shop back",
    "literature-review": "Include “Sample paper 3",
    "contract-review": "round 1",
}


@pytest.mark.parametrize("name", [page.stem for page in ROOT.glob("docs/examples/*.md") if page.stem != "examples"])
def test_the_commands_of_a_page_lead_to_a_request(engine, outside, tmp_path, monkeypatch, name):
    files = {each.FILE: each.CONTENT for each in (loans, papers, contracts)}
    if name == "pay-invoice":
        invoices.place_orders()
        files |= invoices.to_try(date(2030, 1, 1))
    elif name == "incident":
        outage.stage()
    for file, content in files.items():
        (tmp_path / file).write_bytes(content)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AGENTFLOW_WORKFLOWS", "agentflow.examples")

    for line in "".join(shell_in(ROOT / f"docs/examples/{name}.md")).splitlines():
        with pytest.raises(SystemExit) as ended:
            main(shlex.split(line)[1:])
        assert not ended.value.code
        engine.work()
    assert Obligation.objects.filter(status="pending", title__contains=ASKED[name]).exists()
    assert not Run.objects.filter(status="failed").exists()
