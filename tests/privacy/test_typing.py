"""What people type into the commands and the forms, and mistype."""

import pytest

from agentflow.cli.main import main
from agentflow.privacy import scopes
from agentflow.privacy.errors import Refused
from tests.privacy.erasing import OF_ACME, define_note


def test_a_run_is_named_by_its_key_unless_that_names_another_too(engine, cast, visitor):
    run = engine.start(define_note(), key="ticket-7", **OF_ACME)
    assert scopes.read(" ticket-7 ") == run
    admin = visitor(cast.admin)
    assert "Run of note · ticket-7" in admin.words(admin.post("/privacy/erase/", {"what": "customer=acme"}))
    engine.start(define_note("other"), key="ticket-7")
    engine.start(define_note("third"), key=str(run.id)[:8])
    for typed in ("ticket-7", str(run.id)[:8]):
        with pytest.raises(Refused, match="more than one"):
            scopes.read(typed)
    for typed in ("acme", "", "a\0b", "\udcff"):
        with pytest.raises(Refused, match="as in customer=acme"):
            scopes.read(typed)


@pytest.mark.parametrize("typed", ["Customer=acme", "customer=Acme", "CUSTOMER=ACME"])
def test_a_label_in_another_case_is_pointed_out(engine, agentflow, cast, visitor, typed):
    engine.start(define_note(), **OF_ACME)
    assert "customer=acme is spelled otherwise" in agentflow("privacy", "erase", typed)[1]
    warning = "does not cover what is spelled otherwise: customer=acme"
    assert warning in agentflow("privacy", "hold", typed, "--reason", "Matter 1")[1]
    admin = visitor(cast.admin)
    assert warning in admin.words(admin.post("/privacy/holds/new/", {"what": typed, "reason": "Matter 1"}, follow=True))


def test_only_a_hold_that_covers_nothing_says_so(engine, agentflow):
    engine.start(define_note(), **OF_ACME)
    assert "protects nothing" in agentflow("privacy", "hold", "customer=acne", "--reason", "Matter 1")[1]
    assert "protects nothing" not in agentflow("privacy", "hold", "customer=acme", "--reason", "Matter 1")[1]


def test_a_refusal_says_what_to_change(engine, agentflow):
    engine.start(define_note(), **OF_ACME)
    assert agentflow("privacy", "hold", "customer=acme", "--reason", " ")[0].startswith("--reason: ")
    assert "which is 5 days" in agentflow("privacy", "retain", "note", "--keep", 3, "--minimum", 5)[0]
    assert "or one of account, " in agentflow("audit", "export", "events", "--event", "decisions")[0]


@pytest.mark.parametrize("command", [("export", "effects"), ("bundle",)])
def test_a_day_that_could_be_read_two_ways_is_refused(agentflow, command):
    assert "year-month-day" in agentflow("audit", *command, "--since", "01/02/2026", "--until", "2026-12-31")[0]


@pytest.mark.parametrize(("workflow", "is_empty"), [("note", False), ("notes", True)])
def test_an_export_with_no_rows_says_so(engine, capsys, workflow, is_empty):
    engine.start(define_note())
    with pytest.raises(SystemExit):
        main(["audit", "export", "events", "--workflow", workflow])
    assert ("Nothing matches" in capsys.readouterr().err) == is_empty
