"""Finding one payment in the history by what an auditor knows of it."""

from audit import journals
from tests.support import requests
from tests.support.refunds import define_refund


def test_the_history_is_searched_by_title_key_id_or_address(engine, cast, visitor):
    refund = cast.reviewer and define_refund(asking={"title": "Pay Sample Supplies for INV-390041"})
    refund.workflow.title = lambda state: f"Order {state.order}"
    run, other = (engine.start(refund.workflow, {"order": order}, key=f"ticket {order}") for order in ("A-7", "B-8"))
    [asked], alone = engine.pending(run), requests.open_one(title="Ship 123456")
    auditor = visitor(cast.auditor)

    def found(typed):
        return {event.trail for event, _ in auditor.get("/history/", {"run": typed}).context["rows"]}

    address = f"https://agentflow.example{asked.get_absolute_url()}?from=mail"
    for typed in ("order a-7", "ticket A-7", run.id, str(run.id)[:8], asked.id, str(asked.id)[:8], address):
        assert found(typed) == {run.id}, typed
    assert found("inv-390041 supplies") == {run.id, other.id}
    assert found("123456") == {alone.id}
    assert found("INV-390041 Hosting") == found("%") == set()


def test_the_record_of_an_export_keeps_an_id_but_no_words_of_a_title(database, cast, visitor):
    asked, auditor = requests.open_one(title="Ship to Sample Person"), visitor(cast.auditor)
    for typed in ("Sample Person", asked.id, f"{asked.get_absolute_url()}?q=Sample+Person"):
        exported = auditor.post("/history/export/", {"table": "events", "format": "jsonl", "run": typed})
        assert str(asked.id).encode() in exported.getvalue()
    kept = [each["run"] for each in journals.read(journals.of(cast.auditor), "export.table")]
    assert kept == ["A title or a key, which is not kept", str(asked.id), str(asked.id)]
