"""What a bundle holds, and exporting one from the page and the command line."""

import json
import re
from datetime import timedelta

import pytest

from agentflow import File, Image, Workflow, done, goto, spawn
from agentflow.cli.main import main
from agentflow.engine import contexts, transition
from agentflow.engine.models import Run
from agentflow.evidence import report
from audit import clock, journals
from audit.bundles import checking
from audit.bundles.layout import CHECKPOINT, BadBundle
from audit.encryption import keys
from audit.models import Event
from audit.seals import sealing, tree
from tests.agents.scripted import PROMPT, calls, define_shop
from tests.evidence.bundling import PAGE, Exported, begin, export, shop_with_a_file, zipped
from tests.support import policy, requests
from tests.support.refunds import SMALL, Refund, define_refund, settle_doubt
from tests.support.storage import past_the_triggers


def paid(engine, cast, **asking):
    return engine.approve(engine.start(define_refund(asking=asking).workflow), cast.reviewer)


def command(capsys, *words):
    with pytest.raises(SystemExit) as ended:
        main(["audit", *map(str, words)])
    return ended.value.code, capsys.readouterr().out


def test_a_runs_bundle_holds_it_and_its_children_and_no_other_run(engine, cast, tmp_path):
    refund, parent = define_refund(), Workflow("parent", state=Refund, start="go")
    parent.step(name="go", to="end")(lambda state, ctx: spawn(refund.workflow, [{}, SMALL], then="end"))
    parent.step(name="end")(lambda state, ctx: done())
    run, other = engine.start(parent), engine.start(refund.workflow, {"order": "ANOTHER"})
    engine.approve(run.children.get(ordinal=1), cast.reviewer)

    bundle = export(run)

    assert bundle.verified(tmp_path).trails == 3 and not bundle.of(other)
    for each in Run.objects.exclude(id=other.id):
        assert [event["kind"] for event in bundle.of(each)] == engine.kinds(each)
    assert re.search("Approved by sample-reviewer.*pay_back is done.*Result receipt-2", bundle.words)
    assert not any(b"ANOTHER" in content for content in bundle.parts.values())


def test_a_requests_bundle_has_every_header_but_no_payload_of_what_came_after(engine, cast, tmp_path):
    shop = define_shop(calls("look_up", order="A-1"), calls("refund", amount=120), calls("refund", amount=777))
    run = engine.start(shop.agent, PROMPT)
    [first] = engine.pending(run)
    run = engine.approve(run, cast.reviewer)

    bundle = export(first)

    assert bundle.verified(tmp_path).withheld["left out"] and len(bundle.of(run)) == run.seq
    texts = [
        part["text"]
        for each in bundle.events
        for part in (each.get("payload"), *each.get("messages", {}).values())
        if part
    ]
    assert "arrived broken" in str(texts) and "receipt-2" in str(texts) and '"777"' not in str(texts)
    assert bundle.words.count("Who decided") == 1


def test_a_period_holds_what_was_active_in_it_whole_and_journals_in_part(engine, cast, tmp_path):
    refund = define_refund(asking={"timeout": timedelta(days=30)})
    earlier, spanning = engine.start(refund.workflow, SMALL), engine.start(refund.workflow)
    journals.record(journals.INSTALLATION, "export.evidence")
    engine.move_clock(days=5)
    since = clock.now().date()
    spanning, alone = engine.approve(spanning, cast.reviewer), requests.open_one()
    inside = journals.record(journals.INSTALLATION, "export.evidence")
    until = clock.now().date()
    engine.move_clock(days=5)
    later = engine.start(refund.workflow, SMALL)

    bundle = export(since=since, until=until)

    bundle.verified(tmp_path)
    assert [len(bundle.of(each)) for each in (earlier, spanning, alone, later)] == [
        0,
        spanning.seq,
        requests.fresh(alone).seq,
        0,
    ]
    in_journal = [each["seq"] for each in bundle.of(journals.INSTALLATION)]
    assert inside.seq in in_journal and 1 not in in_journal
    assert re.search("Refund 120.00.*was approved.*is done.*Pay.*has waited.*2 requests", bundle.words)


def test_a_period_in_which_nothing_happened_is_a_bundle_too(database, tmp_path):
    bundle = export(since="2001-01-01", until="2001-12-31")
    assert bundle.verified(tmp_path).events == 0 and "Nothing happened" in bundle.words


def test_the_rules_that_were_in_force_come_with_it(engine, cast, tmp_path):
    policy.enact(policy.TO_LEGAL | {"name": "long ago"})
    policy.enact(policy.SMALL)
    engine.move_clock(days=1)
    run = engine.start(define_refund(asking={"by_rule": True}).workflow)
    engine.move_clock(days=1)
    policy.enact(policy.NEVER)

    bundle = export(run)

    bundle.verified(tmp_path)
    [saved] = [each for each in bundle.events if each["subject"] == "policy"]
    assert saved["about"] == "2" and "args.amount < 200" in saved["payload"]["text"]


def test_files_come_with_it_even_one_that_replaced_another_in_the_state(engine, tmp_path):
    class Filed(Refund):
        file: File

    def replace(state, ctx):
        state.file = File.from_bytes("second.html", b"<script>second</script>")
        return goto("end")

    flow = Workflow("filed", state=Filed, start="replace")
    flow.step(to="end")(replace)
    flow.step(name="end")(lambda state, ctx: done())
    bundle = export(engine.start(flow, {"file": File.from_bytes("../First.PDF", b"first")}))

    files = {name[70:]: bundle.parts[name] for name in bundle.verified(tmp_path).files}
    assert files == {".pdf": b"first", "": b"<script>second</script>"}


def test_the_report_needs_nothing_beside_it_and_keeps_text_as_text(engine, cast, tmp_path):
    picture = Image("A picture", File.from_bytes("a.gif", b"GIF89a"))
    run = paid(engine, cast, title="<script>alert(1)</script>\u202e\ud800\x00", evidence=[picture])

    bundle = export(run)

    bundle.verified(tmp_path)
    assert "<script" not in bundle.report and "⟨U+202E⟩⟨U+D800⟩⟨U+0000⟩" in bundle.words
    addresses = set(re.findall(r"""(?:src|href)=["']([^"']*)""", bundle.report))
    addresses -= {f"#{each}" for each in re.findall(r' id="([^"]*)"', bundle.report)}
    assert {each for each in addresses if each not in bundle.parts} == {"data:image/gif;base64,R0lGODlh"}


def test_a_report_leaves_a_long_list_of_events_to_the_file(engine, cast, monkeypatch):
    monkeypatch.setattr(report, "MOST_EVENTS_LISTED", 3)
    words = export(paid(engine, cast)).words
    assert "too many to print" in words and "Who decided" in words and "Went from review" not in words


def test_what_happens_during_an_export_is_in_neither_its_events_nor_its_report(engine, cast, tmp_path):
    run = engine.start(define_refund().workflow)
    begun = begin(run)
    engine.approve(run, cast.reviewer)
    sealing.seal()

    bundle = Exported(b"".join(begun.pieces()))

    assert bundle.verified(tmp_path).events == run.seq and "sample-reviewer" not in bundle.words


def test_an_erased_trail_comes_with_headers_and_proofs_only(engine, cast, tmp_path):
    shop = shop_with_a_file()
    run = engine.approve(engine.start(shop.agent, PROMPT), cast.reviewer)
    with transition.changing(run.id) as t:
        keys.destroy(t.run, "record")

    bundle = export(run)

    found = bundle.verified(tmp_path)
    assert (found.withheld, found.files, found.messages) == ({"erased": run.seq}, set(), 0)
    assert re.search("Approved by sample-reviewer.*refund is done.*This was erased", bundle.words)


def test_messages_that_were_dropped_are_no_fault(engine, cast, tmp_path):
    run = engine.start(define_shop(calls("refund", amount=120)).agent, PROMPT)
    assert export(run).verified(tmp_path).messages == run.message_count
    contexts.drop(run.id, "sample-admin")
    assert export(run).verified(tmp_path).messages == 0


VOTE = "FROM audit_event WHERE kind = 'decision.approve'"
DAMAGE = {
    "hash does not follow": "UPDATE audit_event SET actor = 'someone' WHERE kind = 'decision.approve'",
    "is missing": f"DELETE {VOTE}",
    "payload does not open": "UPDATE audit_event SET payload = 'x' WHERE kind = 'decision.approve'",
    "was sealed, and is now missing": f"DELETE FROM audit_event WHERE subject = 'run' AND seq >= (SELECT seq {VOTE})",
    "has been changed": "UPDATE engine_message SET content_box = 'x'",
    "file .* does not open": "UPDATE audit_attachment SET content = 'x'",
    "not by an erasure": r"UPDATE audit_keyring SET record = '\x00' WHERE id IN (SELECT id FROM engine_run)",
}


@pytest.mark.parametrize("fault", DAMAGE)
def test_a_bundle_of_damaged_history_says_so_and_does_not_verify(engine, cast, tmp_path, capsys, fault):
    shop = shop_with_a_file()
    run = engine.approve(engine.start(shop.agent, PROMPT), cast.reviewer)
    sealing.seal()
    with past_the_triggers() as cursor:
        cursor.execute(DAMAGE[fault])
    path = tmp_path / "a.zip"

    assert command(capsys, "bundle", run.id, "-o", path)[0] == 1

    assert re.search(f"history was damaged.*{fault}", Exported(path.read_bytes()).words)
    with pytest.raises(BadBundle, match=f"already damaged.*{fault}"):
        checking.check(path)


def test_the_page_streams_a_bundle_and_the_export_is_an_event(engine, cast, visitor, tmp_path):
    run, auditor = paid(engine, cast), visitor(cast.auditor)
    assert f'href="/history/export/evidence/?of={run.id}"' in auditor.get(run.get_absolute_url()).text
    assert re.search(f"Refund of A-1.*{re.escape(str(tree.key()))}", auditor.read(PAGE, of=run.id))
    assert not Event.objects.filter(kind="export.evidence").exists()

    response = auditor.post(PAGE, {"of": f" http://localhost/runs/{run.id}/?before=3 "})

    assert response.streaming and f"evidence-run-{str(run.id)[:8]}.zip" in response["Content-Disposition"]
    assert Exported(response.getvalue()).verified(tmp_path).manifest.exported_by == "sample-auditor"
    assert Event.objects.get(kind="export.evidence", trail=journals.of(cast.auditor).id).ref == run.id
    assert "sample-auditor exported the evidence of a run" in auditor.read("/history/")


def test_a_periods_days_are_the_readers(cast, visitor):
    auditor = visitor(cast.auditor)
    auditor.cookies["zone"] = "Asia/Tokyo"
    response = auditor.post(PAGE, {"since": "2026-03-01", "until": "2026-03-31"})
    scope = Exported(response.getvalue()).manifest["scope"]
    assert scope == {"from": "2026-02-28T15:00:00+00:00", "to": "2026-03-31T14:59:59.999999+00:00"}
    assert Exported(auditor.post(PAGE, {"since": "0001-01-01", "until": "9999-12-31"}).getvalue()).events


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "Give a run or a request"),
        ({"since": "2026-01-01"}, "the first and the last day"),
        ({"since": "01/02/2026", "until": "2026-03-01"}, "year-month-day"),
        ({"since": "2026-02-01", "until": "2026-01-01"}, "ends before it begins"),
        ({"of": "abcdef12"}, "There is no run or request"),
        ({"of": "a\x00"}, "Null characters"),
        ({"of": "T-1", "since": "2026-01-01"}, "but not both"),
    ],
)
def test_a_choice_that_makes_no_sense_is_explained_and_exports_nothing(engine, cast, visitor, given, cause):
    engine.start(define_refund().workflow, key="T-1", work=False)
    auditor = visitor(cast.auditor)
    response = auditor.post(PAGE, given)
    assert response.status_code == 422 and cause in auditor.words(response)
    assert not Event.objects.filter(kind="export.evidence").exists()


def test_nothing_is_exported_over_a_broken_seal(engine, cast, visitor):
    run, auditor = paid(engine, cast), visitor(cast.auditor)
    sealing.seal()
    with past_the_triggers() as cursor:
        cursor.execute("DELETE FROM audit_seal")
    assert "Nothing can be proved" in auditor.words(auditor.post(PAGE, {"of": run.id}))


def test_the_command_writes_a_private_file_and_never_over_another(engine, cast, tmp_path, capsys):
    run = paid(engine, cast)
    path = tmp_path / f"evidence-run-{str(run.id)[:8]}.zip"

    assert command(capsys, "bundle", str(run.id)[:8].upper(), "-o", tmp_path) == (0, f"{path}\n")

    assert path.stat().st_mode & 0o777 == 0o600
    assert json.loads(Exported(content := path.read_bytes()).parts["manifest.json"])["exported_by"] == "owner"
    assert "exists already" in command(capsys, "bundle", run.id, "-o", path)[0] and path.read_bytes() == content
    assert "cannot be written" in command(capsys, "bundle", run.id, "-o", tmp_path / "no" / "a.zip")[0]
    assert Event.objects.filter(kind="export.evidence").count() == 1
    assert command(capsys, "verify-bundle", path, "--key", tree.key())[0] == 0


def test_a_reports_index_says_which_titles_an_edit_has_outdated(engine, cast):
    refund, since = define_refund(asking={"editable": ["amount"]}).workflow, clock.now().date()
    engine.approve(engine.start(refund), cast.reviewer)
    engine.decide(engine.pending(engine.start(refund))[0], cast.reviewer, arguments={"amount": "80.00"})
    words = export(since=since, until=clock.now().date()).words
    assert words.count("Edited since this title") == words.count("edited after this title was written") == 1
    assert re.search(r"Edited since this title: Amount was 120.00 now 80.00", words)


def test_a_report_says_who_approved_what_and_when_before_any_id_or_key(engine, cast):
    run = paid(engine, cast)
    opening = re.split(r"[0-9a-f]{8}", export(run).words)[0]
    day = f"{run.updated_at.day} {run.updated_at:%b %Y}"
    assert re.search(f"Refund 120.00.* was approved by sample-reviewer on .*{day}.* pay_back is done", opening)


def test_a_reports_opening_says_what_an_operator_found(engine, cast):
    def lose_the_answer(**_):
        raise ConnectionResetError

    run = engine.after(engine.start(define_refund(bank=lose_the_answer).workflow, SMALL), minutes=10)
    settle_doubt(engine, run, cast.operator, happened=True)

    assert "sample-operator found that it happened" in re.split(r"[0-9a-f]{8}", export(run).words)[0]


def test_a_later_checkpoint_is_named_as_the_fault_although_it_is_signed_too(engine, cast, tmp_path):
    bundle, later = export(paid(engine, cast)), export(since="2000-01-01", until="2100-01-01")
    assert later.parts[CHECKPOINT] != bundle.parts[CHECKPOINT]
    (path := tmp_path / "bundle.zip").write_bytes(zipped(bundle.parts | {CHECKPOINT: later.parts[CHECKPOINT]}))

    with pytest.raises(BadBundle, match=f"{CHECKPOINT} was changed"):
        checking.check(path, tree.key())
