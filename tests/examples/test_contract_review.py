import pytest

from agentflow import File
from agentflow.examples.contract_review import contract_review, samples
from agentflow.examples.rulebook import RULES
from tests.agents.provider import chat, error

FIRST = samples.CONTENT.decode().strip()
SECOND = FIRST.replace("exclusively ", "")
THIRD = SECOND.replace("three years", "one year")


@pytest.fixture
def submit(agentflow, outside):
    return lambda content=samples.CONTENT: agentflow.start(contract_review, {"file": File.from_bytes("a.txt", content)})


def kinds(run):
    return {(flag.clause, flag.kind) for flag in run.state.flags}


def diffs(run):
    return [(each["old"], each["new"]) for each in run.requests[0].evidence if each["block"] == "diff"]


def test_each_round_is_flagged_anew_and_shows_its_diff_and_only_the_approved_text_is_sent(submit, outside):
    run = submit()
    assert kinds(run) == {(3, "renewal_term"), (4, "exclusivity"), (5, "cap_on_liability"), (7, "governing_law")}
    assert RULES in str(run.requests[0].evidence)
    run.approve(edit={"text": SECOND})
    assert (diffs(run), (4, "exclusivity") in kinds(run)) == ([(FIRST, SECOND)], False)
    run.approve()
    run.send_back("Three years is too long.")
    assert "Three years is too long." in str(run.requests[0].evidence)
    run.approve(edit={"text": THIRD})
    assert diffs(run) == [(SECOND, THIRD)]
    run.approve()
    assert (diffs(run), outside.letters()) == ([(FIRST, THIRD)], [])
    run.approve()
    assert outside.letters() == [("counterparty@example.com", "For your signature: a.txt", THIRD)]


def test_a_contract_whose_sending_is_rejected_stays_here(submit, outside):
    (run := submit()).approve()
    run.reject(comment="Not with them.")
    assert (run.note, outside.letters()) == ("Not sent: the request was rejected. Not with them.", [])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_contract_as_windows_saves_it_is_the_same(submit, encoding):
    text = FIRST.replace("'", "’")
    assert submit(text.replace("\n", "\r\n").encode(encoding)).state.drafts == [text]


@pytest.mark.parametrize("content", [b" \n", b"x" * 150_001, b"PK\x03\x04\0", b"%PDF-1.7", b"{\\rtf1 x}"], ids=len)
def test_what_is_no_contract_in_plain_text_says_so(submit, content):
    assert "A contract " in submit(content).error


def test_a_models_flags_take_the_place_of_the_rules_unless_it_fails(submit, provider):
    flags = [{"clause": 6, "kind": "insurance"}, {"clause": 99, "kind": "insurance"}]
    provider.answers += [chat(tool="final_result", arguments={"flags": flags}), error(400, "invalid_request_error")]
    run = submit()
    assert (kinds(run), "sample-1" in run.state.flagged_by) == ({(6, "insurance")}, True)
    run.approve(edit={"text": SECOND})
    assert (len(kinds(run)), run.state.flagged_by) == (3, RULES)


@pytest.mark.thorough
def test_a_crash_at_any_boundary_sends_once(agentflow, submit, outside):
    def scenario():
        outside.empty()
        (run := submit()).approve(edit={"text": SECOND})
        run.approve()
        run.approve()
        assert [text for *_, text in outside.letters()] == [SECOND]
        return [draft.text for draft in outside.drafts.drafts.all()]

    agentflow.crash_everywhere(scenario)
