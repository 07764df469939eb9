"""The demo's sample accounts, and a day's work made by really running the examples. Running it again adds nothing."""

import json
import shutil
import time
from argparse import Namespace
from datetime import timedelta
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
from agentflow.examples.pay_invoice import pay_invoice, samples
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
_PATIENCE_SECONDS = 15


def seed(options: Namespace) -> None:
    home = Home.default()
    credentials = _accounts(home)
    _work(home)
    _specialists_work(home)
    rows = [(name, role, f"password  {credentials[name]}") for name, role in _PEOPLE.items()]
    rows.append((AGENT, "agent", f"token     {credentials[AGENT]}"))
    table = "\n".join(f"  {name:<19}{role:<10}{secret}" for name, role, secret in rows)
    print(
        f"\nThe agentflow demo is ready at {settings.AGENTFLOW_URL}{settings.AGENTFLOW_PREFIX}\n\n"
        f"Open this link to sign in as {REVIEWER}, who has invoices waiting:\n"
        f"  {sign_in_link(people.find(REVIEWER))}\n\n"
        f"{SPECIALIST} has a loan, a contract, a paper, a hire and an outage to decide.\n"
        f"Switch accounts in the menu at the top right, or sign in as one of these:\n{table}\n\n"
        f"The sandbox bank's page:  {sandbox.page_url()}\n"
        f"Sample invoices to upload:  {home.path / 'sample-invoices'}\n"
        f"Other sample files:  {home.path / 'sample-files'}\n"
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


def _work(home: Home) -> None:
    today = timezone.now().date()
    for name, content in samples.history(today):
        run = _start(pay_invoice, name, file=File.from_bytes(name, content))
        for obligation in Obligation.objects.filter(owner_id=run.id, kind="approval", status="pending"):
            comment = "A sample decision, made by the demo."
            deciding.decide(obligation.id, people.find(SECOND_REVIEWER), "approve", obligation.digest, comment=comment)
            _wait_for(run)
    folder = home.path / "sample-invoices"
    folder.mkdir(exist_ok=True)
    for name, content in samples.waiting(today):
        (folder / name).write_bytes(content)
        _start(pay_invoice, name, file=File.from_bytes(name, content))
    for name, content in samples.to_try(today):
        (folder / name).write_bytes(content)
    for number, complaint in enumerate(support.SAMPLE_COMPLAINTS, 1):
        labels = {"customer": f"sample-customer-{number}"}
        _start(support.support, f"sample-ticket-{number}", wait=False, labels=labels, prompt=complaint)


def _specialists_work(home: Home) -> None:
    (folder := home.path / "sample-files").mkdir(exist_ok=True)
    for workflow, sample in ((loan_review, loans), (literature_review, papers), (contract_review, contracts)):
        (folder / sample.FILE).write_bytes(sample.CONTENT)
        _start(workflow, sample.FILE, wait=False, file=File.from_bytes(sample.FILE, sample.CONTENT))
    first_day = timezone.now().date() + timedelta(days=14)
    for hire, role in (("H-1", "Engineer"), ("H-2", "Sales")):
        person = {"name": f"Sample Hire {hire}", "email": "hire@example.com", "role": role, "first_day": first_day}
        run, is_new = starting.start(onboarding, {"hire": hire, "person": person}, started_by=OPERATOR, key=hire)
        if is_new and hire == "H-1":
            signals.send(run.id, "documents.signed", None, OPERATOR)
    if shutil.which("git"):
        outage.stage()
        _start(incident, "sample-outage", wait=False, app=outage.APP)


def _start(
    workflow: Workflow[Any], key: str, *, wait: bool = True, labels: dict[str, str] | None = None, **given: object
) -> Run:
    run = starting.start(workflow, given, started_by=OPERATOR, key=key, labels=labels)[0]
    if wait:
        _wait_for(run)
    return run


def _wait_for(run: Run) -> None:
    """Each invoice is compared with those before it, so they go one at a time."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    busy = Run.objects.filter(id=run.id, status__in=[Status.READY, Status.RUNNING])
    while busy.exists() and time.monotonic() < deadline:
        time.sleep(0.02)
