from agentflow.evals import cases
from tests.support.refunds import define_refund


def test_only_those_who_may_read_all_runs_are_offered_a_case(engine, cast, visitor):
    run = engine.start(define_refund().workflow, {"comment": "SECRET"}, started_by="sample-operator")
    page, link = f"/runs/{run.id}/events/2/", f"/runs/{run.id}/events/2/case"
    auditor, starter = visitor(cast.auditor), visitor(cast.operator)

    assert (link in auditor.get(page).text, link in starter.get(page).text) == (True, False)
    assert (starter.get(link).status_code, auditor.get(link.replace("/2/", "/99/")).status_code) == (403, 404)
    download = auditor.get(link)
    assert download["Content-Disposition"].startswith("attachment")
    assert cases.read(download.text).state["comment"] == "SECRET"


def test_a_run_that_has_made_no_move_says_so(engine, cast, visitor):
    run = engine.start(define_refund().workflow, work=False)
    assert "has made no move yet" in visitor(cast.auditor).get(f"/runs/{run.id}/events/1/case", follow=True).text
