import pytest

from agentflow.memory.models import Entry, Namespace
from audit import verification
from audit.pages import paging
from tests.memory.errands import Clerk, define_facts
from tests.support.storage import past_the_triggers


@pytest.fixture
def admin(visitor, cast):
    return visitor(cast.admin)


@pytest.fixture
def clerk(engine):
    return Clerk(engine, customer="sample-shop")


def test_an_admin_finds_an_entry_reads_its_origin_and_deletes_it(admin, clerk):
    assert "Nothing is remembered yet" in admin.read("/memory/")
    facts = define_facts(per="customer")
    [door, _] = clerk.write(facts, "Use the <b>back</b> door", "Pays late")
    clerk.write(facts, "The gate's code changed", links=[door])
    namespace, page = Namespace.objects.get().get_absolute_url(), f"/memory/entries/{door}/"

    assert "facts/sample-shop 3 entries" in admin.read("/memory/", q="SHOP")
    assert "No namespace matches" in admin.read("/memory/", q="other")
    found = admin.read(namespace, q="which doors")
    assert "Use the <b>back</b> door" in found and "Pays late" not in found
    assert "Run clerk" in admin.read(page) and "Linked entries The gate's code changed" in admin.read(page)

    assert admin.get(page + "delete").status_code == 405
    assert "The entry is deleted" in admin.words(admin.post(page + "delete", follow=True))
    assert admin.post(page + "delete").status_code == 302
    assert "sample-admin deleted an entry" in admin.read(page) and "door" not in admin.read(page)
    assert clerk.texts(facts, "door") == []
    assert "sample-admin deleted an entry" in admin.read(f"/history/{Namespace.objects.get().id}/4/")
    assert verification.verify()


def test_deleting_all_spares_what_was_written_after_the_page_was_shown(admin, clerk):
    facts = define_facts()
    clerk.write(facts, "first fact", "second fact", "third fact")
    address = Namespace.objects.get().get_absolute_url() + "empty"
    assert "Nothing was deleted" in admin.words(admin.post(address, follow=True))
    assert "Deleted 2 entries." in admin.words(admin.post(address, {"upto": 2}, follow=True))
    assert clerk.texts(facts, "fact") == ["third fact"]


def test_entries_are_paged_and_expired_ones_are_not_shown(engine, admin, clerk, monkeypatch):
    monkeypatch.setattr(paging.newest, "__defaults__", (2, "pk"))
    clerk.write(define_facts(), "alpha", "bravo", "charlie")
    [brief] = clerk.write(define_facts(), "delta", expires_in_days=1)
    engine.move_clock(days=2)
    address = Namespace.objects.get().get_absolute_url()

    def shown(**query):
        return [word for word in ("alpha", "bravo", "charlie", "delta") if word in admin.read(address, **query)]

    assert (shown(), shown(before=2), shown(q="delta")) == (["bravo", "charlie"], ["alpha"], [])
    assert "delta" not in admin.read(f"/memory/entries/{brief}/")
    for page in (address, "/memory/"):
        assert "cannot be used" in admin.read(page, q="\x00")


def test_a_damaged_entry_is_named_and_can_be_deleted(admin, clerk):
    facts = define_facts()
    [entry] = clerk.write(facts, "A fact")
    with past_the_triggers() as cursor:
        cursor.execute("UPDATE memory_entry SET text_box = 'broken'")
    assert "is damaged" in clerk.do(facts.recall.call("fact"))
    assert "A damaged entry" in admin.read(Namespace.objects.get().get_absolute_url())
    assert "does not open" in admin.read(f"/memory/entries/{entry}/")
    admin.post(f"/memory/entries/{entry}/delete")
    assert not Entry.objects.kept().exists()
