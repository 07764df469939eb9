"""The logs and the spans of real processes."""

import json
import subprocess
import sys

import pytest

from tests.support.installation import Installation, free_port
from tests.support.markers import IN_THE_CLEAR, MARKER, marked, sightings
from tests.support.telling import MailServer
from tests.system import test_secrecy as secrecy
from tests.webhooks.sending import SECRET


def lines_of(site):
    """Without what `up` itself, Celery and the example's action print."""
    printed = ("agentflow is ", "There is no account", "Stopping", "worker: Warm shutdown", IN_THE_CLEAR)
    return [json.loads(line) for line in site.output.splitlines() if line and not line.startswith(printed)]


@pytest.mark.thorough
def test_one_trace_leads_from_a_request_to_the_model_and_nothing_holds_a_payload(tmp_path, pytestconfig, collector):
    variables = {
        **collector.variables,
        # So that they are sent only as each process ends.
        "OTEL_BSP_SCHEDULE_DELAY": "600000",
        "OTEL_SERVICE_NAME": "payments",
        "AGENTFLOW_LOG_FORMAT": "json",
        "AGENTFLOW_LOG_LEVEL": "debug",
    }
    with (
        Installation(tmp_path, PYTHONPATH=str(pytestconfig.rootpath), SHOP_SECRET=SECRET, **variables) as site,
        MailServer() as mail,
    ):
        site.launch("up", "--workflows", "tests.system.marking")
        command = [sys.executable, "-c", secrecy.SET_UP, str(mail.port), secrecy.PASSWORD]
        tokens = subprocess.run(command, env=site.environment, stdout=subprocess.PIPE, text=True, check=True).stdout
        reviewer, admin = (site.api_with(token) for token in tokens.split())
        assert site.run("credential", "set", "bank", stdin=marked("credential")).returncode == 0
        run = secrecy.work_a_case(site, admin, reviewer, mail)
        secrecy.go_wrong(admin)
        site.stop()

    thought, request = collector.named("call first.model")[0], collector.named("POST /api/v1/runs")[0]
    [chat] = [span for span in collector.spans if span.parent == thought.id]
    assert collector.path_to(chat) == [
        *("POST /api/v1/runs", "start case", "advance case", "step step7"),
        *("start first", "advance first", "call first.model", chat.name),
    ]
    assert [(each.resource["service.name"], each.resource["agentflow.role"]) for each in (request, chat)] == [
        ("payments", "web"),
        ("payments", "worker"),
    ]
    own = [line for line in lines_of(site) if "event" in line and f" of run {run['id']}:" in line["message"]]
    assert {line["run_id"] for line in own} == {run["id"]}
    assert sorted(line["seq"] for line in own)[: run["seq"]] == list(range(1, run["seq"] + 1))
    assert {line["trace_id"] for line in own if line["event"] == "effect.done"} == {request.trace}
    sent = b"".join(each.body for each in collector.requests)
    assert sightings(MARKER, sent + site.output.encode()) == [] and sightings(run["id"], sent)


@pytest.mark.thorough
def test_an_installation_whose_collector_is_gone_works_and_stops(tmp_path, pytestconfig, collector):
    variables = collector.variables | {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{free_port()}",
        "OTEL_EXPORTER_OTLP_TIMEOUT": "1",
    }
    with Installation(tmp_path, PYTHONPATH=str(pytestconfig.rootpath), SHOP_SECRET=SECRET, **variables) as site:
        site.launch("up", "--workflows", "tests.system.marking")
        operator = site.api("sample-operator", "--role", "operator")
        run = secrecy.post(operator, "/runs", {"workflow": "first", "input": {"prompt": "Go."}})
        secrecy.ended(operator, run, "completed")
        secrecy.until(lambda: site.output.count("The collector takes no spans") == 2, "web and worker to say so")
        assert site.stop() == [] and "Traceback" not in site.output


@pytest.mark.parametrize("variable", ["AGENTFLOW_LOG_LEVEL", "OTEL_TRACES_EXPORTER"])
def test_a_wrong_setting_stops_a_process_with_one_sentence(tmp_path, database, variables, variable):
    result = Installation(tmp_path, **variables, **{variable: "loud"}).run("scheduler", seconds=60)
    assert result.returncode == 1 and result.stderr.startswith(f"{variable} must be") and result.stderr.count("\n") == 1
