"""Every kind of line under "needs attention", provoked on real processes, and cleared by what the line says.

A scene provokes its line, and yields the words to look for. It is sent the line once that has appeared, without a
reload, and clears it. It may yield again, and goes on once the dashboard has nothing left.
"""

import base64
import functools
import re
from contextlib import suppress

import pytest
from playwright.sync_api import expect

from agentflow.attention.line import Kind
from tests.browser import apart
from tests.browser.looking import check
from tests.browser.moving import follow
from tests.support.installation import approve, pending
from tests.support.receiver import Receiver
from tests.support.waiting import until

# A seal is late after a minute, and a schedule is due at most once in one.
PATIENCE_MS = 150_000
SCENES = {}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with apart.installed(tmp_path_factory.mktemp("attention")) as site:
        site.api = functools.cache(site.api)
        site.add("sample-admin", "admin")
        site.add("sample-reviewer", "reviewer", "--group", "finance")
        site.start(*apart.PARTS)
        site.until_it_answers()
        yield site


class Desk:
    """An operator's browser, and the installation behind it."""

    def __init__(self, site, sign_in):
        self.site, self.sign_in, self.page = site, sign_in, sign_in("sample-operator")
        self.api = site.api("sample-operator")

    def start(self, workflow, name, **fields):
        body = {"workflow": workflow, "input": {"name": name, **fields}}
        return self.api.post("/runs", json=body).raise_for_status().json()

    def until(self, status, run):
        until(lambda: self.api.get(f"/runs/{run['id']}", params={"wait": 5}).json()["status"] == status, status)
        return run

    def approve(self, run):
        reviewer = self.site.api("sample-reviewer")
        approve(reviewer, until(lambda: pending(reviewer, run), "a request")[0]).raise_for_status()
        return run

    def calls(self, name):
        with suppress(FileNotFoundError):
            return (self.site.folder / "calls").read_text().split().count(name)
        return 0

    def press(self, *names, within=None):
        """Each is a link or a button that leads to another page. The first is `within` the line."""
        for name in (re.compile(f"^{each}") for each in names):
            where, within = within or self.page.get_by_role("main"), None
            follow(where.get_by_role("link", name=name).or_(where.get_by_role("button", name=name)))


def provokes(kind):
    def register(scene):
        SCENES[scene.__name__] = kind, scene
        return scene

    return register


@provokes(Kind.NO_WORKER)
def a_killed_worker(desk):
    desk.site.parts["worker"].kill()
    line = yield "No worker has a heartbeat"
    expect(desk.page.locator("#verdict")).to_contain_text("Work is not flowing")
    run = desk.start("direct", "unworked")
    desk.press("See the workers", within=line)
    expect(desk.page.get_by_text("Silent", exact=True).first).to_be_visible()
    check(desk.page, "workers-silent")
    desk.site.start("worker")
    yield
    desk.until("completed", run)


@provokes(Kind.NO_SCHEDULER)
def a_killed_scheduler(desk):
    desk.site.parts["scheduler"].kill()
    yield "No scheduler is running"
    desk.site.start("scheduler")


@provokes(Kind.STOPPED)
def the_stop_switch_turned_on_while_the_web_server_is_down(desk):
    desk.site.end("web")
    desk.site.do("switch", "on", "--action", "transfer", "--reason", "The sample bank books twice.")
    desk.site.start("web")
    line = yield "The sample bank books twice."
    run = desk.until("waiting", desk.start("direct", "stopped"))
    assert desk.calls("stopped") == 0
    desk.press("Open the stop switch", "Turn it off for the action transfer", within=line)
    yield
    assert desk.until("completed", run) and desk.calls("stopped") == 1


def with_a_worker_that_cannot_take_a_run(desk, words, **variables):
    desk.site.end("worker")
    desk.site.start("worker", **variables)
    run = desk.start("newer", name := "-".join(variables))
    line = yield f"No live worker {words} 1 run of newer"
    desk.press("See the runs", within=line)
    expect(desk.page.locator("#counted")).to_contain_text(f"Sample order {name}")
    desk.site.end("worker")
    desk.site.start("worker")
    yield
    desk.until("completed", run)


@provokes(Kind.NO_CODE)
def a_worker_of_an_old_release(desk):
    return with_a_worker_that_cannot_take_a_run(desk, "has the code for", SAMPLE_OLD_RELEASE="1")


@provokes(Kind.UNSERVED)
def a_worker_for_other_queues(desk):
    return with_a_worker_that_cannot_take_a_run(desk, "serves the queue of", AGENTFLOW_QUEUES="direct,reviewed")


@provokes(Kind.IN_DOUBT)
def a_bank_that_hangs_up(desk):
    run = desk.start("direct", "unanswered")
    line = yield "1 call in doubt"
    desk.press("Settle it", within=line)
    desk.page.get_by_label("Its result").fill("booked")
    desk.press("It happened")
    yield
    assert desk.until("completed", run) and desk.calls("unanswered") == 1


@provokes(Kind.UNDO_FAILED)
def an_undo_that_is_refused(desk):
    run = desk.until("completed", desk.start("direct", "regretted"))
    desk.api.post(f"/runs/{run['id']}/rollback").raise_for_status()
    line = yield "1 failed undo"
    desk.press("Settle it", "Leave it, and go on", within=line)


@provokes(Kind.REPEAT)
def a_fork_that_comes_to_the_same_call(desk):
    run = desk.until("completed", desk.start("direct", "forked"))
    fork = desk.api.post(f"/runs/{run['id']}/fork", json={"at": 1}).raise_for_status().json()
    line = yield "1 possible repeat"
    desk.press("Settle it", "Count it as made", within=line)
    yield
    assert desk.until("completed", fork) and desk.calls("forked") == 1


@provokes(Kind.NOT_RUN)
def an_approval_in_a_paused_run(desk):
    run = desk.until("waiting", desk.start("reviewed", "paused"))
    desk.api.post(f"/runs/{run['id']}/pause").raise_for_status()
    desk.approve(run)
    line = yield "The run is paused."
    expect(line).to_contain_text("The approval lapses")
    desk.press("See the calls", within=line)
    check(desk.page, "attention-calls")
    desk.press("Sample order paused", "Resume")
    yield
    assert desk.until("completed", run) and desk.calls("paused") == 1


@provokes(Kind.NOT_RUN)
def an_approval_with_no_worker(desk):
    run = desk.until("waiting", desk.start("reviewed", "left"))
    desk.site.end("worker")
    desk.approve(run)
    yield "Waiting for a worker."
    desk.site.start("worker")
    yield
    assert desk.until("completed", run) and desk.calls("left") == 1


@provokes(Kind.NOT_RUN)
def an_approval_behind_the_stop_switch(desk):
    desk.site.do("switch", "on", "--everything")
    run = desk.approve(desk.start("reviewed", "held"))
    line = yield "Held back by the stop switch."
    desk.press("Open the stop switch", "Turn it off for everything", within=line)
    yield
    assert desk.until("completed", run) and desk.calls("held") == 1


def failing(desk, name):
    (closed := desk.site.folder / "closed").touch()
    runs = [desk.until("failed", desk.start("direct", name)) for _ in range(2)]
    closed.unlink()
    return runs


@provokes(Kind.FAILED)
def failures_that_are_retried(desk):
    runs = failing(desk, "retried")
    line = yield "2 runs of direct failed at begin"
    expect(line).to_contain_text("The sample shop is closed.")
    desk.press("Retry all 2", within=line)
    yield
    assert all(desk.until("completed", run) for run in runs) and desk.calls("retried") == 2


@provokes(Kind.FAILED)
def failures_that_are_given_up(desk):
    runs = failing(desk, "abandoned")
    line = yield "2 runs of direct failed at begin"
    desk.press("See the runs", within=line)
    check(desk.page, "attention-failures")
    desk.page.get_by_text("Cancel…").click()
    desk.press("Cancel all 2")
    yield
    assert all(desk.until("cancelled", run) for run in runs)


@provokes(Kind.UNDECIDABLE)
def a_request_to_a_group_that_nobody_is_in(desk):
    desk.start("reviewed", "unstaffed", reviewers="legal")
    yield "Too few people to decide 1 request"
    admin = desk.sign_in("sample-admin")
    follow(admin.get_by_role("link", name="Admin", exact=True))
    follow(admin.get_by_role("link", name="Groups", exact=True))
    follow(admin.get_by_role("button", name="Add it"))
    admin.get_by_label("Add a member").select_option(label="sample-reviewer")
    follow(admin.get_by_role("button", name="Add to legal"))


@provokes(Kind.OVERDUE)
def a_request_that_nobody_decides(desk):
    run = desk.start("reviewed", "ignored", seconds=1)
    line = yield "1 request was not decided in time"
    desk.press("Mark as seen", within=line)
    yield
    assert desk.until("completed", run) and desk.calls("ignored") == 0


@provokes(Kind.SCHEDULE_FAILING)
def a_schedule_whose_last_run_is_unfinished(desk):
    desk.site.do("schedules", "add", "sweep", "reviewed", "--cron", "0 0 1 1 *", "--input", '{"name": "swept"}')
    desk.site.do("schedules", "run", "sweep")
    desk.site.do("schedules", "change", "sweep", "--cron", "* * * * *")
    line = yield "It skipped"
    # Or it would skip the next minute too.
    desk.site.do("schedules", "change", "sweep", "--cron", "0 0 1 1 *")
    desk.press("Open the schedule", "Dismiss", within=line)
    yield
    desk.site.do("schedules", "remove", "sweep")


@provokes(Kind.UNDELIVERED)
def a_webhook_that_refuses(desk):
    admin = desk.sign_in("sample-admin")
    with Receiver() as hook:
        hook.script = [(410, {})]
        admin.goto("/notifications/failures/")
        follow(admin.get_by_role("link", name="Channels"))
        follow(admin.get_by_role("link", name="Add a webhook"))
        admin.get_by_label("Address").fill(hook.url)
        admin.get_by_label("Signing secret").fill(base64.b64encode(b"sample" * 5).decode())
        follow(admin.get_by_role("button", name="Save"))
        desk.start("reviewed", "told")
        line = yield "1 message could not be delivered"
        desk.press("See the messages", "Retry now", within=line)
        yield
        refused = hook.requests[0].headers["webhook-id"]
        until(lambda: refused in [each.headers["webhook-id"] for each in hook.requests[1:]], "the same message again")
        admin.get_by_label("Send messages").uncheck()
        follow(admin.get_by_role("button", name="Save"))


@provokes(Kind.LATE_SEAL)
def a_minute_without_a_scheduler(desk):
    desk.site.end("scheduler")
    desk.start("direct", "unsealed")
    yield "Start a scheduler, which seals them at once."
    desk.site.start("scheduler")


@provokes(Kind.LATE_SEAL)
def a_witness_that_cannot_be_written(desk):
    (desk.site.folder / "no-disk").touch()
    desk.site.mount_witness("no-disk")
    desk.start("reviewed", "unwitnessed")
    yield "cannot write to the witness"
    desk.site.mount_witness("witness-disk")


@provokes(Kind.RESTORED)
def a_restore_that_forgets_a_call(desk):
    site, run = desk.site, desk.until("waiting", desk.start("reviewed", "forgotten"))
    site.api("sample-reviewer")
    site.do("backup", "backup")
    desk.until("completed", desk.approve(run))
    site.end(*apart.PARTS)
    site.do("restore", "backup", "--yes")
    site.start(*apart.PARTS)
    site.until_it_answers("/healthz")
    # A backup holds no sessions.
    desk.page = desk.sign_in("sample-operator")
    yield "The database was restored, so no call starts"
    admin = desk.sign_in("sample-admin")
    check(admin, "restored")
    follow(admin.get_by_role("button", name="Take the workers' word: 1 happened"))
    follow(admin.get_by_role("button", name="Accept the restore"))
    yield
    assert desk.until("completed", desk.approve(run)) and desk.calls("forgotten") == 1


def test_every_kind_of_line_has_a_scene():
    assert {kind for kind, _ in SCENES.values()} == set(Kind)


def expect_all_clear(page):
    if not page.url.endswith("/dashboard/"):
        page.goto("/dashboard/")
    expect(page.locator("#attention")).to_contain_text("Nothing needs attention", timeout=60_000)
    expect(page.locator("#verdict")).to_contain_text("Work is flowing")


@pytest.mark.thorough
@pytest.mark.parametrize("name", SCENES)
def test_a_line_appears_for_its_cause_and_goes_with_its_remedy(site, sign_in, name):
    (kind, make), desk = SCENES[name], Desk(site, sign_in)
    expect_all_clear(desk.page)
    words = next(scene := make(desk))
    line = desk.page.locator(f"#attention [data-kind={kind}]").filter(has_text=words)
    expect(line).to_be_visible(timeout=PATIENCE_MS)
    check(desk.page, f"attention-{name}")
    with suppress(StopIteration):
        scene.send(line)
    expect_all_clear(desk.page)
    next(scene, None)
