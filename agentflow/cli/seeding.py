"""The demo's sample accounts, and a day's work made by really running the examples. Running it again adds nothing."""

import json
import time
from argparse import Namespace
from typing import Any

from django.conf import settings
from django.utils import timezone

from agentflow.accounts import changes, people, tokens
from agentflow.accounts.models import Account
from agentflow.engine import starting
from agentflow.engine.models import Run
from agentflow.engine.statuses import Status
from agentflow.examples import support
from agentflow.examples.pay_invoice import pay_invoice, samples
from agentflow.examples.sandbox import client as sandbox
from agentflow.site.demo import sign_in_link
from agentflow.site.home import Home
from agentflow.workflow.definition import Workflow
from agentflow.workflow.files import File
from approvals import deciding
from approvals.models import Obligation

REVIEWER, SECOND_REVIEWER, OPERATOR, AGENT = "sample-reviewer", "sample-reviewer-2", "sample-operator", "sample-agent"
_PEOPLE = {
    REVIEWER: "reviewer",
    SECOND_REVIEWER: "reviewer",
    OPERATOR: "operator",
    "sample-auditor": "auditor",
    "sample-admin": "admin",
}
_CREDENTIALS = "sample-credentials.json"
_PATIENCE_SECONDS = 15


def seed(options: Namespace) -> None:
    home = Home.default()
    credentials = _accounts(home)
    _work(home)
    rows = [(name, role, f"password  {credentials[name]}") for name, role in _PEOPLE.items()]
    rows.append((AGENT, "agent", f"token     {credentials[AGENT]}"))
    table = "\n".join(f"  {name:<19}{role:<10}{secret}" for name, role, secret in rows)
    print(
        f"\nThe agentflow demo is ready at {settings.AGENTFLOW_URL}{settings.AGENTFLOW_PREFIX}\n\n"
        f"Open this link to sign in as {REVIEWER}, who has invoices waiting:\n"
        f"  {sign_in_link(people.find(REVIEWER))}\n\n"
        f"Switch accounts in the menu at the top right, or sign in as one of these:\n{table}\n\n"
        f"The sandbox bank's page:  {sandbox.page_url()}\n"
        f"Sample invoices to upload:  {home.path / 'sample-invoices'}\n"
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
            account = account or people.add(name, [role], ["finance"] if role == "reviewer" else [], is_sample=True)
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
    for number, complaint in enumerate(support.SAMPLE_COMPLAINTS, 1):
        labels = {"customer": f"sample-customer-{number}"}
        _start(support.support, f"sample-ticket-{number}", wait=False, labels=labels, prompt=complaint)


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
