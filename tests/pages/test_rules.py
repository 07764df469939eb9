"""Admins draft, backtest and save rules in the browser."""

from django.core.files.uploadedfile import SimpleUploadedFile

from agentflow import action
from agentflow.accounts import people
from approvals.models import Obligation
from approvals.rules import changes, versions
from approvals.rules.document import Document
from tests.support.policy import NEVER, SMALL, TODAY, enact, request

TYPED = {**SMALL, "based_on": 0, "do": "save"}


def rules():
    return {rule.name: rule.when for rule in versions.current().document.rules}


def test_a_rule_is_backtested_then_saved_changed_and_removed(engine, cast, visitor):
    admin, refused = visitor(cast.admin), engine.decide(request("10"), cast.reviewer, "reject")
    tried = admin.post("/rules/rule/", {**TYPED, "do": "backtest"})
    assert "1 of 1" in admin.words(tried) and refused.get_absolute_url() in tried.text and rules() == {}

    admin.post("/rules/rule/", TYPED)
    assert "args.amount < 200" in admin.read("/rules/rule/", name="small")
    admin.post("/rules/rule/?name=small", {**TYPED, "based_on": 1, "when": ""})
    assert rules() == {"small": "true"}
    admin.post("/rules/rule/?name=small", {"based_on": 2, "do": "remove"})
    assert rules() == {}
    assert "args.amount < 200" in visitor(cast.auditor).read("/rules/", version=1)


def test_a_mistake_is_named_at_its_field_and_what_was_typed_is_kept(cast, visitor):
    answer = visitor(cast.admin).post("/rules/rule/", {**TYPED, "when": "amount < 5"})
    assert (answer.status_code, list(answer.context["form"].errors)) == (422, ["when"])
    assert "amount &lt; 5" in answer.text


def test_a_limit_that_could_be_misread_is_queried(cast, visitor):
    limit = {"name": "l", "actions": "*", "group": "finance", "amount": "args.amount", "above": "board", "based_on": 0}
    admin = visitor(cast.admin)
    answers = [
        admin.post("/rules/limit/", {**limit, "up_to": each, "do": "save"}) for each in ("1.000", "€5", "1.000,50")
    ]
    assert [each.status_code for each in answers] == [422, 422, 302]
    assert "can be read in two ways" in admin.words(answers[0])
    assert "No reviewer is in board or finance" in admin.read("/rules/") and "up to 1,000.50" in admin.read("/rules/")


def test_a_stale_form_saves_nothing(cast, visitor):
    enact(NEVER)
    assert (visitor(cast.admin).post("/rules/rule/", TYPED).status_code, list(rules())) == (409, ["never"])


def test_a_total_that_a_rule_uses_cannot_be_removed(cast, visitor):
    enact({**SMALL, "when": "totals.today < 5"}, totals=[TODAY])
    answer = visitor(cast.admin).post("/rules/total/?name=today", {"based_on": 1, "do": "remove"})
    assert answer.status_code == 422 and "uses totals.today" in answer.text


def test_an_exported_file_is_uploaded_backtested_and_saved(cast, visitor):
    enact(SMALL)
    admin = visitor(cast.admin)
    file = SimpleUploadedFile("rules.toml", admin.get("/rules/export").content.replace(b"200", b"300"))
    form = admin.post("/rules/import/", {"based_on": 1, "file": file, "do": "backtest"}).context["form"]
    admin.post("/rules/import/", {"based_on": 1, "text": form["text"].value(), "do": "save"})
    assert rules() == {"small": "args.amount < 300"}


def test_the_second_admin_sees_old_and_new_in_the_inbox_and_approves(cast, visitor):
    first, second = visitor(cast.admin), visitor(people.add("sample-second-admin", ["admin"]))
    first.post("/rules/settings/", {"based_on": 0, "second_admin": "on", "wait_hours": 48, "do": "save"})
    first.post("/rules/rule/", {**TYPED, "based_on": 1})
    waiting = Obligation.objects.get()
    address, decision = waiting.get_absolute_url(), {"decision": "approve", "digest": waiting.digest}
    assert waiting.title in second.read("/inbox/") and "Not there" in second.read(address)
    assert "Asked of admins" in second.read(address) and "role:" not in second.read("/inbox/")
    assert (first.post(address, decision).status_code, rules()) == (403, {})
    second.post(address, decision)
    assert list(rules()) == ["small"] and "Applied" in second.read(address)


def test_a_number_that_could_be_thousands_is_queried_but_a_stored_one_still_loads(cast, visitor):
    admin, doubtful = visitor(cast.admin), {**TYPED, "when": "args.amount > 1.000"}
    assert "Write 1000 if you mean thousands, or 1.0000 if" in admin.words(admin.post("/rules/rule/", doubtful))
    total = {**TODAY, "amount": "args.amount * 1.000", "based_on": 0, "do": "save"}
    assert "two ways" in admin.words(admin.post("/rules/total/", total)) and rules() == {}
    assert admin.post("/rules/rule/", {**TYPED, "when": "0.125 < args.amount < 1.0000"}).status_code == 302
    changes.save(Document.model_validate({"rules": [{**SMALL, "when": doubtful["when"]}]}), None, None)
    assert rules() == {"small": "args.amount > 1.000"}


def test_a_pattern_that_matches_no_action_is_warned_of(engine, cast, visitor):
    @action()
    def wire_money() -> None: ...

    request("1", action="named_by_an_agent")
    admin, typed = visitor(cast.admin), {**TYPED, "actions": "wire_*, named_by_an_agent, wier_money"}
    warning = "No known action matches wier_money, so"
    assert warning in admin.words(admin.post("/rules/rule/", {**typed, "do": "backtest"}))
    assert warning in admin.words(admin.post("/rules/rule/", typed, follow=True))
    enact({**SMALL, "actions": "wire_money"})
    assert "No known action" not in admin.read("/rules/")


def test_the_backtest_compares_only_what_people_decided(engine, cast, visitor):
    admin, typed, first, _ = visitor(cast.admin), {**TYPED, "do": "backtest"}, request("10"), request("20")
    assert "People decided none" in admin.words(admin.post("/rules/rule/", typed))
    engine.decide(first, cast.reviewer)
    assert "0 of 1 request that people decided. The table has 2" in admin.words(admin.post("/rules/rule/", typed))


def test_an_argument_that_no_action_takes_is_warned_of(engine, cast, visitor):
    @action()
    def wire_money(amount: int, to: str) -> None: ...

    admin, typed = visitor(cast.admin), {**TYPED, "actions": "wire_*", "when": "args.amout < 5 and args.to == 'A'"}
    warning = "“small” uses args.amout, which none of its actions takes. There is only amount, to."
    assert warning in admin.words(admin.post("/rules/rule/", {**typed, "do": "backtest"}))
    assert warning in admin.words(admin.post("/rules/rule/", typed, follow=True))
    total = {**TODAY, "actions": "wire_*", "amount": "args.sum", "based_on": 1, "do": "save"}
    page = admin.words(admin.post("/rules/total/", total, follow=True))
    assert "uses args.sum," in page and "uses args.to," not in page
    request("1", action="wire_from_an_outside_agent")
    assert "none of its actions takes" not in admin.read("/rules/")


def test_a_group_that_differs_only_in_its_capitals_is_pointed_out(cast, visitor):
    admin = visitor(cast.reviewer and cast.admin)
    rule = {"name": "all", "actions": "*", "then": "route", "reviewers": "Finance", "based_on": 0}
    told = "The rules say “Finance”, but the group is “finance”"

    assert told in admin.words(admin.post("/rules/rule/", {**rule, "do": "backtest"}))
    assert told in admin.words(admin.post("/rules/rule/", {**rule, "do": "save"}, follow=True))
    assert "Was “finance” meant?" in admin.read("/groups/")


def test_only_an_admin_is_sent_on_to_groups_from_a_rule_with_no_reviewer(cast, visitor):
    rule = {"name": "all", "actions": "*", "then": "route", "reviewers": "board", "based_on": 0, "do": "save"}
    assert 'Add one under <a href="/groups/">' in visitor(cast.admin).post("/rules/rule/", rule, follow=True).text
    assert "/groups/" not in visitor(cast.auditor).get("/rules/").text
