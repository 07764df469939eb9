"""Stores a home with this version: `python -m tests.stored.make FOLDER`. Each new format gets one."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from agentflow import File, NotDone
from agentflow.site import bootstrap
from agentflow.testing import installation
from tests.support.installation import AGENTFLOW

PASSWORD = "a sample password"


def fill():
    """Gives the sample accounts' tokens."""
    from agentflow.accounts import people, tokens
    from agentflow.engine import controls
    from agentflow.engine.models import Run, Stand
    from agentflow.engine.obstacles import stops
    from agentflow.engine.repairs import forks, rollback
    from agentflow.outside import asking
    from agentflow.outside.terms import Terms
    from agentflow.privacy.scopes import Label
    from audit.seals import sealing
    from tests.privacy.erasing import erase
    from tests.stored.workflows import CENTURY, case, clerk, trouble
    from tests.support import policy
    from tests.support.driving import Crash, Engine

    engine = Engine()
    # So that every timer is due, whatever the clock of the machine that opens it says.
    engine.move_clock(days=-5 * 365)
    first, second = (
        people.add(f"sample-{each}", ["reviewer"], ["finance", "managers"]) for each in ("first", "second")
    )
    operator, agent = people.add("sample-operator", ["operator"]), people.add("sample-agent", ["agent"])
    admin = people.add("sample-admin", ["admin"], password=PASSWORD)
    policy.enact(policy.SMALL)

    def start(name, way="call", **options):
        return engine.start(case, {"name": name, "way": way, **options.pop("given", {})}, key=name, **options)

    def decide(run, account=first, **options):
        engine.decide(engine.pending(run)[0], account, **options)
        return engine.work(run)

    start("approval", "approval", given={"letter": File.from_bytes("letter.txt", "Grüße".encode())})
    decide(start("edited", "quorum"), arguments={"amount": "9.90"})
    decide(start("stages", "stages"))
    decide(start("conditional", "approval"), conditions=["Sign it"])
    for way in ("question", "timer", "signal", "children", "budget"):
        start(way, way)
    engine.start(clerk, {"prompt": "Pay 7.00."}, key="agent")
    controls.pause(start("paused", "signal").id, operator.username)
    start("first-in-line", "limited"), start("limited", "limited")
    stops.place(operator.username, action="pay_while_stopped")
    start("stopped", "stopped")
    start("erased", labels={"customer": "sample"})
    erase(Label("customer", "sample"))

    trouble.update({"doubt": OSError(), "unknown": OSError(), "failed-step": OSError(), "lost": Crash()})
    trouble["stuck-undone"] = NotDone("Too late.")
    start("failed"), start("doubt"), start("doubt-twin")
    rollback.request(start("unknown").id, operator.username)
    rollback.request(start("regretted").id, operator.username)
    decide(engine.work(rollback.request(start("stuck").id, operator.username)))
    engine.work(forks.fork(start("posted", "post").id, 1, operator.username, key="fork"))
    terms = {"title": "outside", "action": "ship", "arguments": {"parcel": 7}, "reviewers": "finance"}
    asking.ask(asking.prepare(agent, Terms(**terms, timeout_seconds=int(CENTURY.total_seconds()))))

    # From here on nothing may work off what is ready.
    engine.advance(start("lost", "keyed", work=False))
    approved = engine.advance(start("approved", "approval", work=False))
    engine.decide(engine.pending(approved)[0], first)
    start("ready", work=False)
    sealing.seal()
    missing = set(Stand.values) - {Stand.JOIN} - set(Run.objects.values_list("stand", flat=True))
    assert not missing, f"No run waits for: {missing}"
    return {each.username: tokens.issue(each) for each in (first, second, operator, agent, admin)}


def main(folder):
    folder.mkdir()
    with installation.temporary() as variables, tempfile.NamedTemporaryFile() as calls:
        os.environ["STORED_CALLS"] = calls.name
        bootstrap.connect(migrate=True)
        accounts = {"tokens": fill(), "password": PASSWORD}
        (folder / "sample-accounts.json").write_text(json.dumps(accounts, indent=2) + "\n")
        subprocess.run([AGENTFLOW, "backup", folder / "database.backup"], env=os.environ | variables, check=True)
        home = Path(variables["AGENTFLOW_HOME"])
        shutil.copy(home / "master.key", folder / "sample-master.key")
        shutil.copytree(home / "witness", folder / "witness")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
