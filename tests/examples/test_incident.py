import json
import shutil

import pytest

from agentflow.examples.incident import actions, agents, incident, newer_deploy, samples
from agentflow.examples.rulebook import RULES
from agentflow.examples.sandbox import client, keys
from tests.agents.provider import chat
from tests.examples.outside import KEY

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")


@pytest.fixture
def report(agentflow, outside):
    def report():
        samples.stage()
        return agentflow.start(incident, {"app": samples.APP})

    return report


def commits(outside):
    return [each.commit for each in outside.hosting.deployments.all()]


def deploy_another(**options):
    samples.deploy(samples.APP, "Another", {"other.txt": "x"}, 0.3, **options)


def test_the_commit_is_found_in_git_and_the_rollback_waits_for_a_person(report, outside):
    run = report()
    good, bad, later = commits(outside)
    [request] = run.requests
    assert (run.state.finding.commit, request.arguments) == (bad, {"app": samples.APP, "live": 3, "target": 1})
    assert all(words in str(request.evidence) for words in (RULES, "Take coupons off the total", "is one that"))
    run.approve()
    assert (run.note, commits(outside)) == ("Rolled back, as deployment 4.", [good, bad, later, good])


def test_a_newer_deploy_makes_the_approval_stale_and_nothing_runs(report, outside):
    run = report()
    deploy_another()
    run.approve()
    assert "The approval was stale. Deployment 4 has landed" in run.note
    assert (run.effects[-1].attempts, len(commits(outside))) == (0, 4)


def test_the_platform_refuses_too_if_the_deploy_lands_after_the_check(agentflow, report, outside):
    agentflow.stand_in(actions.roll_back_deployment, precondition=lambda: deploy_another() is None)
    (run := report()).approve()
    assert ("no longer live" in run.note, len(commits(outside))) == (True, 4)


def test_a_migration_among_what_is_taken_back_is_an_alert(report):
    samples.stage()
    deploy_another(migrates_data=True)
    assert "Deployment 4 migrated data" in report().requests[0].evidence[0]["text"]


def test_an_application_that_does_not_exist_is_named(agentflow, outside):
    assert agentflow.start(incident, {"app": "nothing"}).error == "The platform knows no application nothing."


ROUTES = {
    actions.CODE: ("/code/commits?app=sample-shop", None),
    actions.DEPLOYMENTS: ("/deployments?app=sample-shop", None),
    actions.ROLLBACK: ("/rollbacks", {"app": "sample-shop", "live": 3, "target": 1}),
}


@pytest.mark.parametrize(("agent", "own"), [(agents.coder, actions.CODE), (agents.operations, actions.DEPLOYMENTS)])
def test_each_agent_has_one_credential_and_it_opens_nothing_else(outside, agent, own):
    samples.stage()
    assert list(agent.credentials) == [own]
    assert client.call(*ROUTES[own], token=keys.narrowed(KEY, own))
    for path, body in [*(route for scope, route in ROUTES.items() if scope != own), ("/deployments", {})]:
        with pytest.raises(client.Refused, match="key"):
            client.call(path, body, token=keys.narrowed(KEY, own))


@pytest.mark.parametrize("query", ["commit?app=sample-shop&commit=--output=x", "blame?app=sample-shop&file=../a.py"])
def test_a_models_text_never_becomes_an_option_or_a_path_of_git(outside, query):
    with pytest.raises(client.Refused, match="not valid"):
        client.call(f"/code/{query}")


@pytest.mark.parametrize(("live", "is_asked"), [(3, True), (2, False)])
def test_models_cannot_roll_back_see_no_credential_and_are_checked(report, outside, provider, live, is_asked):
    provider.answers += [
        chat(tool="read_logs", arguments={"app": samples.APP}),
        chat(tool="final_result", arguments={"commit": "0000000", "explanation": "A guess."}),
        chat(tool="roll_back_deployment", arguments={"app": samples.APP, "live": 3, "target": 1}),
        chat(tool="final_result", arguments={"live": live, "target": 1, "explanation": "Go back."}),
    ]
    run, sent = report(), json.dumps(provider.requests)
    assert ("KeyError" in sent, len(commits(outside)), bool(run.requests)) == (True, 3, is_asked)
    assert not any(secret in sent for secret in keys.as_credentials(KEY).values())
    assert all("is not one that" in str(request.evidence) for request in run.requests)


@pytest.mark.thorough
def test_a_crash_at_any_boundary_rolls_back_once(agentflow, report, outside):
    def scenario():
        outside.empty()
        report().approve()
        assert len(commits(outside)) == 4
        return commits(outside)

    agentflow.crash_everywhere(scenario)


def test_the_sample_of_a_newer_deploy_makes_the_approval_stale(agentflow, report):
    run = report()
    agentflow.start(newer_deploy, {})
    run.approve()
    assert "The approval was stale" in run.note


def test_word_of_a_newer_deploy_replaces_the_request_before_anyone_approves(report):
    run = report()
    deploy_another()
    run.signal("deployed")
    [request] = run.requests
    assert request.arguments == {"app": samples.APP, "live": 4, "target": 1}
    run.approve()
    assert run.note == "Rolled back, as deployment 5."


def test_a_healthy_deployment_is_said_to_be_so(report):
    samples.stage()
    samples.deploy(samples.APP, "Mend it", {"other.txt": "x"}, 0.005)
    assert report().note == "No rollback is proposed. Deployment 4 is live, and healthy."
