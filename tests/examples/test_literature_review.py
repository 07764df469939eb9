import csv
import io
from decimal import Decimal

import pytest

from agentflow import File, InvalidInput
from agentflow.examples.literature_review import literature_review, samples
from agentflow.examples.literature_review.papers import Paper, read_papers
from agentflow.examples.rulebook import RULES
from audit import attachments
from tests.agents.provider import chat, error

RIS = (
    "TY  - JOUR\nTI  - Café nudges\nAB  - One line,\n      and the next.\nER  - \n\nTY  - BOOK\nTI  - Second\nER  - \n"
)
PAPERS = [Paper(title="Café nudges", abstract="One line, and the next."), Paper(title="Second")]
AS_SAVED = {
    "clean": RIS.encode(),
    "Windows": RIS.replace("\n", "\r\n").encode("cp1252"),
    "UTF-16": RIS.encode("utf-16"),
    "a mark and a preamble": f"Provider: a sample\n\n{RIS}".encode("utf-8-sig"),
    "other tags": RIS.replace("TI  ", "T1  ").replace("AB  ", "ZZ  - Unknown\nN2  ").encode(),
    "through a word processor": RIS.replace("  - ", "\xa0 – ").encode(),
    "spaces lost": RIS.replace("  - ", " - ").replace("- \n", "-\n").strip().encode(),
    "a table": 'Article Title;Abstract\nCafé nudges;"One line, and the next."\nSecond;\n'.encode(),
}


def papers_in(content):
    return read_papers(File.from_bytes("papers", content))


@pytest.mark.parametrize("content", AS_SAVED.values(), ids=AS_SAVED)
def test_papers_as_people_save_them_read_as_clean_ones(content):
    rows = papers_in(content)
    assert (list(rows.values.values()), rows.problems) == (PAPERS, {})


def test_a_bad_record_is_reported_by_its_number_and_takes_no_other_with_it():
    rows = papers_in(f"TY  - JOUR\nTI  - No end\n{RIS}TY  - JOUR\nER  - \nTY  - JOUR\nTI  - Cut".encode())
    assert (list(rows.values), list(rows.problems)) == ([2, 3], [1, 4, 5])
    with pytest.raises(InvalidInput, match="must name: title"):
        papers_in(b"@article{a, year = 2020}")


def start(agentflow, content=samples.CONTENT):
    return agentflow.start(literature_review, {"file": File.from_bytes("papers", content)})


def report_of(run):
    from agentflow.engine.models import Run

    file = run.state.report
    content = attachments.read(Run.objects.get(id=run.id).keyring, file.id, file.sha256)
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def test_a_person_gets_only_the_uncertain_paper_and_the_report_has_them_all(agentflow):
    run = start(agentflow, samples.CONTENT + b"TY  - JOUR\nTI  - =1+1\nER  -\nTY  - JOUR\nER  -\n")
    [request] = run.requests
    assert ("Sample paper 3" in request.title, RULES in str(request.evidence)) == (True, True)
    run.reject(comment="No outcome of care.", by="sample-researcher")
    run.approve()
    assert run.note == "Exclude: 3. Include: 1. Unreadable: 1. Signed off."
    report = report_of(run)
    assert [line["by"] for line in report] == [RULES, RULES, "sample-researcher", RULES, ""]
    assert report[3]["title"] == "'=1+1"


def test_silence_leaves_a_paper_unsure(agentflow):
    run = start(agentflow)
    agentflow.move_clock(days=22)
    assert run.note == "Exclude: 1. Include: 1. Unsure: 1. Not signed off."


def opinion(confidence):
    return chat(tool="final_result", arguments={"include": True, "confidence": confidence, "reason": "A sample."})


def test_only_the_failed_paper_is_screened_again_and_each_has_its_cost(agentflow, provider, monkeypatch):
    monkeypatch.setenv("AGENTFLOW_PRICES", '{"sample-1": {"input": "1000", "output": "2000"}}')
    provider.answers += [opinion(0.9), error(400, "invalid_request_error"), opinion(0.9), opinion(0.5)]
    run = start(agentflow)
    [failed] = run.state.numbers("failed")
    run.approve()
    assert (len(provider.requests), f"Sample paper {failed}" in str(provider.requests[3])) == (4, True)
    assert "A sample." in str(run.requests[0].evidence)
    run.approve()
    assert [line.cost_usd for line in run.state.lines.values()] == [Decimal("0.025")] * 3
    assert "$0.075" in str(run.requests[0].evidence)


def test_a_cost_that_is_not_known_is_not_nothing(agentflow, provider):
    provider.answers.append(opinion(0.9))
    run = start(agentflow, b"title\nOne")
    assert (run.state.lines[2].cost_usd, "unknown" in str(run.requests[0].evidence)) == (None, True)


@pytest.mark.thorough
def test_a_crash_at_any_boundary_gives_the_same_report(agentflow):
    def scenario():
        run = start(agentflow)
        run.approve(by="sample-researcher")
        run.approve()
        assert run.note == "Exclude: 1. Include: 2. Signed off."
        return report_of(run)

    agentflow.crash_everywhere(scenario)


def test_a_tag_that_is_repeated_loses_nothing():
    assert papers_in(b"TY  - JOUR\nTI  - A\nAB  - One.\nAB  - Two.\nER  - ").values[1].abstract == "One. Two."


def test_a_tag_that_is_repeated_may_go_on_over_several_lines():
    rows = papers_in(b"TY  - JOUR\nTI  - A\nAB  - One.\nAB  - Two,\n      and three.\n\nER  - ")
    assert rows.values[1].abstract == "One. Two, and three."


def test_the_title_names_a_bad_record_while_the_others_wait(agentflow):
    from agentflow.engine.models import Run

    run = start(agentflow, samples.CONTENT + b"TY  - JOUR\nER  -\n")
    assert (run.step, Run.objects.get(id=run.id).title) == ("screen", "Screening of papers. Could not read row 4")
