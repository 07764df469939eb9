import re

from agentflow.engine.models import Run
from agentflow.engine.repairs import forks
from agentflow.memory.models import Entry
from agentflow.privacy import holds
from agentflow.privacy.models import Erasure, Hold, Periods
from approvals.models import Obligation
from tests.memory.errands import Clerk, define_facts
from tests.pages.test_agents import waiting_shop
from tests.privacy.erasing import ACME, OF_ACME, define_note, define_parent, erase, erased
from tests.support.refunds import SMALL, define_refund


def hidden(response, name):
    return re.search(f'name="{name}" value="(.*?)"', response.content.decode())[1]


def test_an_admin_previews_confirms_and_is_shown_again_what_has_changed(engine, cast, visitor):
    note, admin = define_note(), visitor(cast.admin)
    runs = [engine.start(note, **OF_ACME), engine.start(note, {"waits": True}, **OF_ACME)]
    preview = admin.post("/privacy/erase/", {"what": "customer = acme"})
    assert "It destroys 1 run." in admin.words(preview) and "is still waiting" in admin.words(preview)
    confirmation = {"what": hidden(preview, "what"), "code": hidden(preview, "code"), "reason": "<b>Ticket 7"}
    assert admin.get("/privacy/erase/", confirmation).status_code == 200
    assert admin.post("/privacy/erase/", confirmation | {"reason": ""}).status_code == 422

    runs.append(engine.start(note, **OF_ACME))
    stale = admin.post("/privacy/erase/", confirmation)
    assert (stale.status_code, erased(*runs)) == (409, [False] * 3)
    assert "It destroys 2 runs." in admin.words(stale) and "<b>Ticket 7" in admin.words(stale)

    receipt = admin.words(admin.post("/privacy/erase/", confirmation | {"code": hidden(stale, "code")}, follow=True))
    assert ("Finished 2 runs" in receipt, "<b>Ticket 7" in receipt, erased(*runs)) == (True, True, [True, False, True])
    assert "was erased by sample-admin" in admin.words(admin.post("/privacy/erase/", {"what": "customer=acme"}))
    assert "Erasure of one data subject" in admin.read("/privacy/")


def test_an_erased_run_and_its_request_say_who_erased_them_and_only_auditors_read_why(engine, cast, visitor, api):
    run = engine.approve(engine.start(define_refund().workflow), cast.reviewer)
    asked = Obligation.objects.get()
    erase(run, "Ticket 7")
    for who, reads_why in (("operator", False), ("auditor", True)):
        page = visitor(getattr(cast, who)).read(run.get_absolute_url())
        assert ("This was erased by sample-admin" in page, "Ticket 7" in page) == (True, reads_why)
    reviewer = visitor(cast.reviewer)
    gone = reviewer.get(asked.get_absolute_url())
    assert (gone.status_code, "Approve sample-reviewer" in reviewer.words(gone)) == (410, True)
    assert visitor(cast.outsider).get(asked.get_absolute_url()).status_code == 404

    auditor = api("auditor")
    [listed], [request] = auditor.get("/runs").body["items"], auditor.get("/obligations").body["items"]
    assert (listed["erased"], listed["state"], request["erased"], request["arguments"]) == (True, None, True, None)
    assert (request["decisions"][0]["actor"], auditor.get(f"/runs/{run.id}/state").status_code) == (
        "sample-reviewer",
        410,
    )
    decision = {"decision": "reject", "digest": asked.digest, "comment": "No."}
    assert api("reviewer").post(f"/obligations/{asked.id}/decisions", decision).status_code == 410


def test_the_pages_of_a_run_whose_child_was_erased_still_answer(engine, cast, visitor):
    refund = define_refund().workflow
    parent = engine.start(define_parent(refund, {"amount": "10"}))
    erase(parent.children.get())
    operator = visitor(cast.operator)
    assert "Erased run" in operator.read(parent.get_absolute_url())
    refused = operator.post(f"/runs/{parent.id}/rollback/", follow=True)
    assert "child of this run was erased" in operator.words(refused)
    plan = visitor(cast.operator).get(f"/runs/{parent.id}/rollback/")
    assert plan.status_code in (200, 410) and "rased" in operator.words(plan)


def test_holds_are_placed_once_and_lifted(engine, cast, visitor):
    admin = visitor(cast.admin)
    assert admin.post("/privacy/holds/new/", {"what": "acme", "reason": "Matter 1"}).status_code == 422
    for _ in range(2):
        page = admin.words(
            admin.post("/privacy/holds/new/", {"what": "customer=acme", "reason": "Matter 1"}, follow=True)
        )
    assert "that have this label now: 0" in page and "customer=acme" in page
    admin.post(f"/privacy/holds/{Hold.objects.get().id}/lift/", {"reason": "Settled"})
    assert not holds.in_force()


def test_a_period_that_would_erase_at_once_is_confirmed_first(engine, cast, visitor):
    engine.start(define_note())
    engine.move_clock(days=10)
    admin, address = visitor(cast.admin), "/privacy/periods/?workflow=note"
    assert admin.post(address, {"keep_days": 5, "minimum_days": 6}).status_code == 422
    warned = admin.post(address, {"keep_days": 5})
    assert "would at once erase up to 1 run" in admin.words(warned)
    admin.post(address, {"keep_days": 1, "confirmed": hidden(warned, "confirmed")})
    assert not Periods.objects.exists()
    admin.post(address, {"keep_days": 5, "confirmed": hidden(warned, "confirmed")})
    assert (Periods.objects.get().keep_days, admin.get("/privacy/periods/?workflow=%00").status_code) == (5, 404)


def test_the_commands_hold_preview_and_erase(engine, agentflow):
    run = engine.start(define_note(), **OF_ACME)
    assert agentflow("privacy", "erase", "customer=nobody")[0] == "Nothing has this label."
    assert agentflow("privacy", "hold", ACME, "--reason", "Matter 1")[0] == 0
    status, said = agentflow("privacy", "erase", ACME)
    assert (status, "under the legal hold" in said) == (1, True)
    hold = re.search(r"Legal hold (\w{8})\S* on customer=acme: Matter 1", agentflow("privacy", "show")[1])[1]
    assert agentflow("privacy", "lift", hold, "--reason", "Settled")[0] == 0

    status, said = agentflow("privacy", "erase", ACME, "--reason", "Ticket 7")
    assert (status, str(run.id) in said, erased(run)) == (0, True, [False])
    assert "changed since its preview" in agentflow("privacy", "erase", ACME, "--confirm", "0", "--reason", "Why")[0]
    code = re.search(r"--confirm (\w+) --reason 'Ticket 7'", said)[1]
    assert agentflow("privacy", "erase", ACME, "--confirm", code, "--reason", "Ticket 7")[0] == 0
    assert (erased(run), Erasure.objects.get().ordered_by) == ([True], "owner")
    assert "was erased on" in agentflow("privacy", "erase", run.id)[1]


def test_the_command_changes_only_the_periods_that_it_is_given(engine, agentflow):
    engine.start(define_note())
    engine.move_clock(days=10)
    assert "Add --yes" in agentflow("privacy", "retain", "note", "--keep", "5")[0]
    assert "not a number of days" in agentflow("privacy", "retain", "note", "--keep", "1y")[0]
    agentflow("privacy", "retain", "note", "--keep", "30d", "--minimum", "7")
    said = agentflow("privacy", "retain", "note", "--minimum", "none")[1]
    assert said == "note: keep 30 days, transcripts none, minimum none\n"


def test_a_used_code_never_passes_for_the_erasure_of_something_else(engine, cast, visitor, agentflow):
    note = define_note()
    first, other = engine.start(note, **OF_ACME), engine.start(note, labels={"customer": "other"})
    code = re.search(r"--confirm (\w+)", agentflow("privacy", "erase", ACME)[1])[1]

    def confirm(what):
        return agentflow("privacy", "erase", what, "--confirm", code, "--reason", "Ticket 7")

    assert (confirm(ACME)[0], confirm(ACME)[0]) == (0, 0)
    for what in ("customer=other", other.id):
        assert "Nothing was erased" in str(confirm(what)[0])
    later = engine.start(note, **OF_ACME)
    status, said = confirm(ACME)
    assert (status, "there is more to erase: 1 run" in said) == (1, True)
    garbled = visitor(cast.admin).post("/privacy/erase/", {"what": str(ACME), "code": "\0", "reason": "Ticket 7"})
    assert (garbled.status_code, erased(first, other, later)) == (409, [True, False, False])


def test_a_hold_keeps_an_admin_from_dropping_a_context_or_deleting_a_memory(engine, cast, visitor):
    Clerk(engine, customer="acme").write(define_facts(per="customer"), "Likes tea")
    entry, run, admin = Entry.objects.get(), waiting_shop(engine)[1], visitor(cast.admin)
    placed = [holds.place(scope, "Matter 1", "sample-admin") for scope in (ACME, run)]
    addresses = [
        f"/runs/{run.id}/drop-context",
        f"/memory/entries/{entry.id}/delete",
        f"/memory/{entry.namespace_id}/empty",
    ]

    def attempt():
        refused = ["under the legal hold" in admin.post(each, {"upto": 9}, follow=True).text for each in addresses]
        return refused, run.messages.exists(), Entry.objects.all().kept().exists()

    assert attempt() == ([True] * 3, True, True)
    for hold in placed:
        holds.lift(hold.id, "Settled", "sample-admin")
    assert attempt() == ([False] * 3, False, False)


def test_a_hold_shows_the_title_of_its_run_and_keeps_none_past_an_erasure(engine, cast, visitor):
    run, admin = engine.start(define_refund().workflow, SMALL), visitor(cast.admin)
    Run.objects.filter(id=run.id).update(title="A refund to Sample Person")
    hold = holds.place(run, "Matter 1", "sample-admin")
    for address in ("/privacy/", f"/privacy/holds/{hold.id}/lift/"):
        assert "A refund to Sample Person" in admin.read(address)
    holds.lift(hold.id, "Settled", "sample-admin")
    erase(run)
    assert "Sample Person" not in admin.read("/privacy/") + admin.read("/history/")


def test_a_relative_that_keeps_a_run_from_being_erased_is_named_by_its_title(engine, cast, visitor):
    run = engine.approve(engine.start(define_refund().workflow), cast.reviewer)
    fork = forks.fork(run.id, 1, "x")
    assert f"(“{fork.title}”) is still ready" in visitor(cast.admin).read("/privacy/erase/", what=run.id)
