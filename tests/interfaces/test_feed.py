import threading

import pytest

from audit import journals
from audit.models import Event, Seal
from audit.seals import sealing
from audit.seals.notary import Notary
from tests.audit.happenings import happen, slow_writer
from tests.support import storage


def drain(caller, cursor=""):
    items = []
    while (page := caller.get("/events", cursor=cursor, limit=2).body)["items"]:
        items, cursor = items + page["items"], page["next"]
    return items, page["next"]


def test_the_feed_skips_no_event_of_a_slow_transaction(api):
    auditor = api("auditor")
    with slow_writer() as slow:
        happen(3)
        sealing.seal()
        first, cursor = drain(auditor)
    sealing.seal()
    later, _ = drain(auditor, cursor)
    assert slow.id in [each["id"] for each in later] and slow.id < first[-1]["id"]
    assert [each["index"] for each in first + later] == list(range(Event.objects.count()))
    assert sorted(each["id"] for each in first + later) == sorted(Event.objects.values_list("id", flat=True))


def test_the_feed_carries_the_data_of_journals_and_nothing_of_a_runs(api, engine, refund):
    engine.start(refund.workflow, {"order": "MARKER"})
    journals.record(journals.INSTALLATION, "sample.happened", data={"address": "192.0.2.1"})
    sealing.seal()
    items, _ = drain(api("auditor"))
    assert "MARKER" not in str(items) and "owner started refund" in [each["text"] for each in items]
    assert {"address": "192.0.2.1"} in [each["data"] for each in items]


def test_an_event_that_was_removed_keeps_its_place(api):
    gone = happen(2)[0]
    sealing.seal()
    with storage.past_the_triggers():
        Event.objects.filter(id=gone.id).delete()
    [item] = [each for each in drain(api("auditor"))[0] if each["id"] == gone.id]
    assert (item["kind"], item["trail"], item["hash"]) == ("event.missing", str(gone.trail), gone.hash.hex())


@pytest.mark.parametrize(("cursor", "status"), [("x", 422), ("-1", 422), ("²", 422), ("9" * 30, 422), ("9999", 409)])
def test_a_cursor_that_is_not_of_this_feed_is_refused(api, cursor, status):
    assert api("auditor").get("/events", cursor=cursor).status_code == status


def test_a_feed_that_has_stopped_says_so(api):
    auditor = api("auditor")
    happen()
    sealing.seal()
    with storage.past_the_triggers():
        Seal.objects.all().delete()
    Notary(threading.Event()).seal()
    assert "Sealing has stopped" in auditor.get("/events").body["detail"]
