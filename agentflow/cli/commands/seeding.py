"""The demo's sample accounts, and a day's work made by really running the examples. Running it again adds nothing."""

import json
import shutil
import time
from argparse import Namespace
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.conf import settings
from django.utils import timezone

from agentflow.accounts import changes, people, tokens
from agentflow.accounts.models import Account
from agentflow.engine import signals, starting
from agentflow.engine.models import Run
from agentflow.engine.statuses import Status
from agentflow.examples import support
from agentflow.examples.contract_review import contract_review
from agentflow.examples.contract_review import samples as contracts
from agentflow.examples.incident import incident
from agentflow.examples.incident import samples as outage
from agentflow.examples.literature_review import literature_review
from agentflow.examples.literature_review import samples as papers
from agentflow.examples.loan_review import loan_review
from agentflow.examples.loan_review import samples as loans
from agentflow.examples.onboarding import onboarding
from agentflow.examples.pay_invoice import pay_invoice
from agentflow.examples.pay_invoice import samples as invoices
from agentflow.examples.sandbox import client as sandbox
from agentflow.site.configuration.home import Home
from agentflow.site.demo import sign_in_link
from agentflow.workflow.definition import Workflow
from agentflow.workflow.files import File
from approvals import deciding
from approvals.models import Obligation

REVIEWER, SECOND_REVIEWER, OPERATOR, AGENT = "sample-reviewer", "sample-reviewer-2", "sample-operator", "sample-agent"
SPECIALIST = "sample-specialist"
_PEOPLE = {
    REVIEWER: "reviewer",
    SECOND_REVIEWER: "reviewer",
    SPECIALIST: "reviewer",
    OPERATOR: "operator",
    "sample-auditor": "auditor",
    "sample-admin": "admin",
}
_GROUPS = {
    REVIEWER: ["finance"],
    SECOND_REVIEWER: ["finance"],
    SPECIALIST: ["lending", "legal", "research", "it", "on-call"],
}
_CREDENTIALS = "sample-credentials.json"
_INVOICES, _FILES = "sample-invoices", "sample-files"
_PATIENCE_SECONDS = 15


def seed(options: Namespace) -> None:
    home = Home.default()
    credentials = _accounts(home)
    _invoices(home)
    _complaints()
    _specialists_files(home)
    _hires()
    _outage()
    rows = [(name, role, f"password  {credentials[name]}") for name, role in _PEOPLE.items()]
    rows.append((AGENT, "agent", f"token     {credentials[AGENT]}"))
    table = "\n".join(f"  {name:<19}{role:<10}{secret}" for name, role, secret in rows)
    print(
        f"\nThe agentflow demo is ready at {settings.AGENTFLOW_URL}{settings.AGENTFLOW_PREFIX}\n\n"
        f"Open this link to sign in as {REVIEWER}, who has invoices waiting:\n"
        f"  {sign_in_link(people.find(REVIEWER))}\n\n"
        f"{SPECIALIST} has two loans, a contract, a paper, a hire and an outage to decide.\n"
        f"{OPERATOR} has a failed run to look into. With no model set, the costs are at invented prices.\n"
        f"Switch accounts in the menu at the top right, or sign in as one of these:\n{table}\n\n"
        f"The sandbox bank's page:  {sandbox.page_url()}\n"
        f"Sample invoices to upload:  {home.path / _INVOICES}\n"
        f"Other sample files:  {home.path / _FILES}\n"
        "Ctrl-C stops the demo, and keeps its data.",
        flush=True,
    )


@changes.by(people.OWNER, "for the demo")
def _accounts(home: Home) -> dict[str, str]:
    """Kept in the private home, so that each start prints the same ones."""
    file = home.path / _CREDENTIALS
    credentials: dict[str, str] = json.loads(file.read_text()) if file.exists() else {}
    for name, role in _PEOPLE.items():
        account = Account.objects.filter(username=name, is_sample=True).first()
        if account is None or name not in credentials:
            credentials[name] = people.random_password()
            account = account or people.add(name, [role], _GROUPS.get(name, []), is_sample=True)
            people.set_password(account, credentials[name])
    if not tokens.account_for(credentials.get(AGENT, "")):
        agent = Account.objects.filter(username=AGENT, is_sample=True).first()
        credentials[AGENT] = tokens.issue(agent or people.add(AGENT, ["agent"], person=OPERATOR, is_sample=True))
    home.write(_CREDENTIALS, json.dumps(credentials))
    return credentials


def _invoices(home: Home) -> None:
    today = timezone.now().date()
    invoices.place_orders()
    # Each is compared with those that were paid before it, so they go one at a time.
    for name, content in invoices.history(today):
        run = _upload(pay_invoice, name, content)
        _decide(run, "approve", "A sample decision, made by the demo.")
        _wait_for(run)

    unordered = _upload(pay_invoice, *invoices.unordered(today))
    arrived = [*invoices.waiting(today), *invoices.troubled(today)]
    runs = [_upload(pay_invoice, name, content) for name, content in arrived]
    _decide(unordered, "reject", "Nobody here ordered this. A sample decision, made by the demo.")
    _wait_for(*runs)
    for name, content in [*arrived, *invoices.to_try(today)]:
        _save(home.path / _INVOICES / name, content)


def _complaints() -> None:
    for number, complaint in enumerate(support.SAMPLE_COMPLAINTS, 1):
        labels = {"customer": f"sample-customer-{number}"}
        _start(support.support, f"sample-ticket-{number}", {"prompt": complaint}, labels)


def _specialists_files(home: Home) -> None:
    for workflow, sample in ((loan_review, loans), (literature_review, papers), (contract_review, contracts)):
        _save(home.path / _FILES / sample.FILE, sample.CONTENT)
        _upload(workflow, sample.FILE, sample.CONTENT)


def _hires() -> None:
    """One waits for hardware, one for documents, and one has withdrawn, so that their accounts are closed again."""
    first_day = timezone.now().date() + timedelta(days=14)
    for hire, role, events in (
        ("H-1", "Engineer", ["documents.signed"]),
        ("H-2", "Sales", []),
        ("H-3", "Support", ["documents.signed", "hire.withdrawn"]),
    ):
        person = {"name": f"Sample Hire {hire}", "email": "hire@example.com", "role": role, "first_day": first_day}
        run, is_new = starting.start(onboarding, {"hire": hire, "person": person}, started_by=OPERATOR, key=hire)
        if is_new:
            for event in events:
                signals.send(run.id, event, None, OPERATOR)


def _outage() -> None:
    if shutil.which("git"):
        outage.stage()
        _start(incident, "sample-outage", {"app": outage.APP})


def _start(workflow: Workflow[Any], key: str, given: dict[str, object], labels: dict[str, str] | None = None) -> Run:
    return starting.start(workflow, given, started_by=OPERATOR, key=key, labels=labels)[0]


def _upload(workflow: Workflow[Any], name: str, content: bytes) -> Run:
    return _start(workflow, name, {"file": File.from_bytes(name, content)})


def _decide(run: Run, choice: str, comment: str) -> None:
    _wait_for(run)
    for obligation in Obligation.objects.filter(owner_id=run.id, kind="approval", status="pending"):
        deciding.decide(obligation.id, people.find(SECOND_REVIEWER), choice, obligation.digest, comment=comment)


def _wait_for(*runs: Run) -> None:
    """Until each waits or has ended. On a slow machine the demo opens all the same, and the work goes on."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    busy = Run.objects.filter(id__in=[run.id for run in runs], status__in=[Status.READY, Status.RUNNING])
    while busy.exists() and time.monotonic() < deadline:
        time.sleep(0.02)


def _save(path: Path, content: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
