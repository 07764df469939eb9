"""What leaves the installation: exports, the feed and evidence bundles."""

import base64
import re
from argparse import Namespace
from contextlib import suppress

import pytest

from agentflow import Sensitive, action, perform
from agentflow.cli.commands import auditing
from agentflow.engine.models import Run
from agentflow.engine.repairs import forks, rollback
from audit.seals import sealing
from audit.sensitive.masks import HIDDEN
from tests.evidence import bundling
from tests.interfaces.test_feed import drain
from tests.pages.test_history import export
from tests.sensitive.payroll import IBAN, INPUT, OTHER_IBAN, RECEIPT, TAX_ID, define_payroll, leaks
from tests.sensitive.test_elsewhere import Loose, one_step
from tests.sensitive.test_pages import reveal


@pytest.fixture
def run(engine, cast):
    """It was edited, paid, answered, forked and rolled back."""
    run = engine.start(define_payroll().workflow, INPUT)
    engine.decide(engine.pending(run)[0], cast.reviewer, arguments={"account": OTHER_IBAN}, comment=f"Not {IBAN}")
    engine.decide(engine.pending(engine.work(run))[0], cast.reviewer, "answer", answer={"tax_id": TAX_ID})
    run = engine.work(run)
    forks.fork(run.id, run.seq, "owner", paused=True)
    assert engine.work(rollback.request(run.id, "owner")).status == "completed"
    return engine.fresh(run)


def leaks_of_file(written):
    """Also inside base64, as which bytes are written."""
    text = str(written)
    for found in re.findall(r"[A-Za-z0-9+/]{16,}={0,2}", text):
        with suppress(ValueError):
            text += base64.b64decode(found).decode(errors="replace")
    return leaks(text)


def test_exports_are_masked_even_for_someone_who_has_just_revealed(run, cast, visitor):
    auditor = visitor(cast.auditor)
    reveal(auditor, run, "iban")
    files = {
        (table, kind): export(auditor, table, kind) for table in ("events", "effects") for kind in ("csv", "jsonl")
    }
    assert {name: leaks_of_file(rows) for name, rows in files.items()} == {name: [] for name in files}

    [vote] = [row for row in files["events", "jsonl"] if row["kind"] == "decision.approve"]
    assert (vote["title"], vote["data"]["comment"]) == (f"Pay {HIDDEN}", f"Not {HIDDEN}")
    paid, undone = files["effects", "jsonl"]
    assert paid["arguments"] == {"account": HIDDEN, "amount": HIDDEN, "age": HIDDEN, "note": ""}
    assert (paid["result"], paid["authorised_by"], undone["undoes"]) == (HIDDEN, "sample-reviewer", paid["effect"])


@pytest.mark.parametrize("table", ["events", "effects"])
def test_the_export_command_prints_masks(run, capsys, table):
    filters = dict.fromkeys(auditing._FLAGS.get(name, name) for name in auditing.Export.base_fields)
    auditing.export(Namespace(**filters | {"table": table, "format": "csv"}))
    printed = capsys.readouterr().out
    assert f'""account"": ""{HIDDEN}""' in printed and leaks_of_file(printed) == []


def test_a_bundle_holds_no_value_that_a_fork_or_a_rollback_was_handed(run):
    bundle = bundling.export(since="2000-01-01", until="2100-01-01")
    assert [bool(bundle.of(each)) for each in Run.objects.all()] == [True] * 3 and f"Pay to {HIDDEN}" in bundle.words
    assert leaks_of_file([bundle.words, *(part.decode() for part in bundle.parts.values())]) == []


def test_a_title_is_masked_once_its_value_turns_out_to_be_sensitive(engine, cast, visitor):
    @action
    def fetch() -> Sensitive[str]:
        return RECEIPT

    late = one_step("late", Loose, lambda state, ctx: perform(fetch.call(), then="end"), title=lambda state: state.text)
    engine.start(late, {"text": f"About {RECEIPT}"})
    auditor = visitor(cast.auditor)
    found = [auditor.read("/history/", workflow="late"), export(auditor, "events"), export(auditor, "effects")]
    assert [(f"About {HIDDEN}" in str(each), leaks_of_file(each)) for each in found] == [(True, [])] * 3


def test_a_run_whose_list_of_values_is_damaged_exports_no_data(run, cast, visitor):
    Run.objects.filter(id=run.id).update(marked_box=b"\x01" + bytes(40))
    for table in ("events", "effects"):
        rows = export(visitor(cast.auditor), table)
        assert {(run.id.hex == row.get("run", row.get("trail")).replace("-", ""), row["missing"]) for row in rows} == {
            (True, "damaged"),
            (False, ""),
        }
        assert leaks_of_file(rows) == []


def test_the_feed_holds_no_value_though_a_refusal_quotes_one(engine, cast, api):
    run = engine.start(define_payroll().workflow, INPUT)
    [request] = engine.pending(run)
    vote = {"decision": "approve", "digest": request.digest, "comment": IBAN}
    for wrong in ({"arguments": {IBAN: IBAN}}, {"decision": IBAN}, {"digest": IBAN}):
        assert api("reviewer").post(f"/obligations/{request.id}/decisions", vote | wrong).status_code in (409, 422)
    engine.approve(run, cast.reviewer)
    sealing.seal()
    items, _ = drain(api("auditor"))
    assert {"refusal.decision", "effect.done"} <= {each["kind"] for each in items} and leaks_of_file(items) == []
