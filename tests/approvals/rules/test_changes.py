"""Versions of the policy, files of it, and the second admin."""

import re
from argparse import Namespace
from pathlib import Path

import pytest

from agentflow.accounts import people
from agentflow.cli.commands import accounts
from agentflow.cli.commands import rules as commands
from agentflow.cli.main import main
from approvals import access
from approvals.errors import Malformed, NotAllowed, NotVisible, Outdated
from approvals.models import Obligation
from approvals.rules import changes, document, files, versions
from audit.verification import verify
from tests.support.policy import NEVER, SMALL, TO_LEGAL, TODAY, enact, request
from tests.support.refunds import define_refund
from tests.support.waiting import together

FILE = '[[rules]]\nname = "Café"\nactions = ["pay_back"]\nwhen = """\nargs.amount\n< 49.99"""\nthen = "approve"\n'


def names():
    return [rule.name for rule in versions.current().document.rules]


@pytest.fixture
def other(cast):
    """The second admin, with the setting on."""
    other = people.add("sample-second-admin", ["admin"])
    enact(by=cast.admin, second_admin=True)
    return other


def test_of_two_changes_to_one_version_one_is_refused_and_old_versions_stay(cast):
    def save(rule):
        try:
            return changes.save(document.read({"rules": [rule]}), 1, admin)
        except Outdated:
            return "stale"

    enact(SMALL, by=(admin := cast.admin))
    assert sorted(map(str, together(lambda: save(NEVER), lambda: save(TO_LEGAL)))) == ["None", "stale"]
    assert (versions.current().number, versions.numbered(1).document.rules[0].name) == (2, "small")
    verify()


def test_a_proposal_holds_only_what_differs_and_rebuilds_the_whole():
    old = document.read({"rules": [SMALL, NEVER, TO_LEGAL], "totals": [TODAY], "second_admin": True})
    new = document.read({"rules": [{**SMALL, "when": "true"}, TO_LEGAL, {**NEVER, "name": "new"}], "wait_hours": 1})
    patch = document.patch(old, new)
    assert (list(patch["rules"]), document.patched(old, patch)) == (["small", "never", "new"], new)


def test_only_an_admin_changes_rules(cast):
    with pytest.raises(NotAllowed):
        enact(SMALL, by=cast.auditor)


def test_the_setting_needs_two_admins(cast):
    with pytest.raises(Malformed, match="two admins"):
        enact(by=cast.admin, second_admin=True)


def test_a_change_waits_for_another_admin_even_to_turn_that_off(engine, cast, other):
    waiting = enact(SMALL, by=cast.admin)
    assert (names(), list(access.owed_by(other))) == ([], [waiting])
    assert [row[:2] for row in waiting.request["evidence"][0]["rows"]] == [
        ["Second admin", True],
        ["Rule “small”", "Not there"],
    ]
    for account in (cast.admin, cast.auditor, cast.reviewer):
        with pytest.raises((NotAllowed, NotVisible)):
            engine.decide(waiting, account)
    engine.decide(waiting, other)
    assert (names(), versions.current().document.second_admin) == (["small"], False)
    verify()


def test_a_stale_or_rejected_change_is_not_applied_and_no_rule_judges_one(engine, cast, other):
    first, stale = (enact(rule, by=cast.admin, second_admin=True) for rule in (NEVER, SMALL))
    engine.decide(first, other)
    assert "Not applied" in changes.PolicyOwner().progress(engine.decide(stale, other))[0].text
    rejected = enact(by=cast.admin, second_admin=True)
    assert rejected.is_pending
    engine.decide(rejected, other, "reject")
    assert names() == ["never"]


def test_groups_given_on_the_command_line_wait_for_two_admins(engine, cast, other):
    account = people.add("sample-new", ["reviewer"], ["finance"])
    engine.decide(waiting := Obligation.objects.get(), other)
    assert not account.groups.exists()
    engine.decide(waiting, cast.admin)
    assert access.groups_of(account) == ["finance"]

    stale = people.change(account, roles=None, groups=["board"], is_active=None)
    assert people.change(account, roles=None, groups=None, is_active=False) is None
    for admin in (other, cast.admin):
        engine.decide(stale, admin)
    account.refresh_from_db()
    assert (access.groups_of(account), account.is_active) == (["finance"], False)
    assert people.change(account, roles=None, groups=None, is_active=True).is_pending


def test_the_second_admin_cannot_be_done_away_with(other):
    with pytest.raises(people.AccountError, match="two admins"):
        people.change(other, roles=None, groups=None, is_active=False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(encoding, ending):
    assert files.read(files.decode(FILE.replace("\n", ending).encode(encoding))) == files.read(FILE)


def test_capitals_and_a_word_processors_spaces_are_read_as_meant():
    typed = FILE.replace("approve", "Approve").replace("Café", "A\u00a0café ")
    assert files.read(typed) == files.read(FILE.replace("Café", "A café"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (FILE.encode("cp1252"), "UTF-8"),
        (b"rules:\n  - name: x\n", "not TOML.*line 1"),
        (FILE.replace("when", "if").encode(), "rules #1 if: There is no such key"),
        (FILE.replace("args.", "").encode(), "rules #1 when: “amount” is not known"),
        (FILE.replace("args.amount", "totals.gone").encode(), "totals.gone"),
        (FILE.replace("approve", "route").encode(), "rules #1 reviewers: Name the group"),
        (FILE.encode() * 2, "Two rules are named"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(content, cause):
    with pytest.raises(Malformed, match=cause):
        files.read(files.decode(content))


def test_the_commands_export_import_and_backtest(database, tmp_path, capsys):
    def command(*words):
        with pytest.raises(SystemExit) as ending:
            main(["rules", *map(str, words)])
        return ending.value.code or capsys.readouterr().out

    limit = {"name": "l", "actions": "*", "group": "a", "amount": "args.amount", "up_to": "0.10", "above": "b"}
    enact(SMALL, NEVER, totals=[TODAY], limits=[limit])
    (file := tmp_path / "rules.toml").write_text(command("export"))
    assert "nothing was changed" in command("import", file)
    file.write_text(file.read_text().replace("200", "300"))
    assert "Requests judged: 0" in command("backtest", file)
    assert "Version 2" in command("import", file)
    assert "starts from version 1" in command("import", file)
    assert "cannot be read" in command("import", tmp_path)


def test_the_manuals_file_does_what_it_says(database):
    manual = (Path(__file__).resolve().parents[3] / "docs/administering/rules.md").read_text()
    changes.save(*files.read(manual.split("```toml")[1].split("```")[0]), None)
    first, second, large = request("49"), request("49"), request("10000.01")
    assert (first.request["required_stages"], second.is_pending) == ([], True)
    assert [stage["reviewers"] for stage in large.stages] == [["finance"], ["board"]]


def test_a_limit_in_a_file_is_read_like_a_typed_amount():
    limit = '[[limits]]\nname = "l"\nactions = "*"\ngroup = "a"\nabove = "b"\namount = "args.amount"\nup_to = '
    read = [files.read(limit + each)[0].limits[0].up_to for each in ("1_000.50", '"1.000,50"')]
    assert [str(each) for each in read] == ["1000.50"] * 2
    with pytest.raises(Malformed, match="two ways"):
        files.read(limit + "1.000")


def test_importing_warns_of_an_action_that_nothing_knows(database, tmp_path, capsys):
    define_refund()
    (tmp_path / "rules.toml").write_text('[[rules]]\nname = "r"\nactions = "pay_back, pay_bak"\nthen = "approve"')
    commands.import_rules(Namespace(file=tmp_path / "rules.toml"))
    assert re.findall(r"no known action matches (\w+)", capsys.readouterr().err) == ["pay_bak"]


def test_the_command_says_what_would_change_and_where_to_approve_it(cast, other, capsys):
    name = people.add("sample-new", []).username
    accounts.change_user(Namespace(name=name, roles=["reviewer"], groups=["board"], active=None, email=None))
    said = capsys.readouterr().out
    assert re.search(
        r"approved it: http://\S+/inbox/\S+\n  Roles: from None to reviewer\n  Groups: from None to board\nUntil then",
        said,
    )


def test_a_changed_entry_names_the_fields_that_differ():
    old, new = ({"rules": [{**SMALL, **more}]} for more in ({"sample_percent": 5}, {"when": "args.amount < 500"}))
    [[what, _, _]] = document.differences(document.read(old), document.read(new))
    assert what == "Rule “small” (when, sample percent)"
