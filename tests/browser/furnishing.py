"""Giving an installation something to show on every page of the gallery, through its own forms and its API."""

import base64
import io
import re
import signal
import zipfile
from contextlib import suppress

import httpx

from tests.browser.stretching import stretch
from tests.support.installation import free_port, pending
from tests.support.waiting import until


class Person(httpx.Client):
    """Someone who has signed in. A page that only answers a form is kept in `answers`, to be photographed later."""

    def __init__(self, site, name=None, password=None):
        super().__init__(base_url=site.url, trust_env=False, timeout=60)
        self.name, self.answers = name, {}
        self.get("/sign-in/")
        if name:
            self.submit("/sign-in/", username=name, password=password)

    def submit(self, address, keep_as=None, /, **fields):
        [token] = (value for name, value in self.cookies.items() if name.startswith("csrftoken"))
        answer = self.post(address, data={"csrfmiddlewaretoken": token, **fields})
        if keep_as:
            self.answers[keep_as] = answer
        else:
            assert answer.is_redirect, (address, re.findall(r'(?s)id="mistakes".*?</ul>', answer.text) or answer)
            answer = self.get(answer.headers["location"], follow_redirects=True)
        return answer

    def find(self, address, pattern):
        return re.search(pattern, self.get(address).text)[1]

    def api(self, site, purpose):
        scopes = re.findall(r'name="scopes" value="(.*?)"', self.get("/tokens/").text)
        made = self.submit("/tokens/", "token", label=purpose[:100], scopes=scopes, lasts=1)
        return site.api_with(re.search(r'id="token" data-copy="(.*?)"', made.text)[1])


def furnish(site, people, is_long):
    """Gives the addresses that no link leads to, and one of each sort of run and request, by role and name."""
    words, name = stretch(is_long)
    admin, operator, reviewer = people["admin"], people["operator"], people["reviewer"]
    operating, reviewing, auditing = (each.api(site, words("The gallery")) for each in (operator, reviewer, admin))
    labels = {"customer": name("sample-customer"), name("region", 40): words("North")}

    def settled(run):
        assert "id" in run, run
        return operating.get(f"/runs/{run['id']}", params={"wait": 30}).json()

    def start(workflow, key, **given):
        body = {"workflow": workflow, "input": given, "key": words(key), "labels": labels}
        return settled(operating.post("/runs", json=body | {"requested_by": name("sample-holder")}).json())

    def decide(run, choice, **changes):
        [asked] = pending(reviewing, run)
        body = {"decision": choice, "digest": asked["digest"], "comment": words("I have read the report.")}
        body |= {"arguments": asked["arguments"] | changes} if changes else {}
        reviewing.post(f"/obligations/{asked['id']}/decisions", json=body).raise_for_status()

    program = _administer(admin, operator, words, name)
    ways = ["ask", "approve", "reject", "edit", "question", "fail", "remember", "erase"]
    claims = {way: start(name("claim"), f"C-{way}", way=way) for way in ways}
    start(name("claim"), "C-doubt", way="pay", amount="0")
    agents_run = start(name("clerk"), "C-agent", prompt=words("Please answer."))
    trip, undone = start("trip", "T-1"), start("trip", "T-2")
    settled(operating.post(f"/runs/{trip['id']}/fork", json={"at": 1}).json())
    settled(operating.post(f"/runs/{undone['id']}/rollback").json())
    operating.post(f"/runs/{trip['id']}/pause")
    start("tour", "T-3")
    decide(claims["approve"], "approve")
    decide(claims["reject"], "reject")
    decide(claims["edit"], "approve", amount="1100.00", letter=words("Dear holder,\nwe pay a part."))

    [asked], [question] = pending(reviewing, claims["ask"]), pending(reviewing, claims["question"])
    reviewer.submit(f"/inbox/{asked['id']}/comments", text=words("Has anyone seen the car?"))
    reviewer.submit(f"/inbox/{asked['id']}/claim", holder="")
    reviewer.submit(f"/inbox/{asked['id']}/", "obligation-mistakes", decision="reject", digest=asked["digest"])
    reviewer.submit("/inbox/filters?q=claim", name=words("Claims")[-40:])
    shared = reviewer.submit(f"/inbox/{question['id']}/link", "share-question", days=7)
    rule = {"name": words("Large claims")[-80:], "actions": name("settle_claim"), "when": "args.amount > 100000"}
    rule |= {"then": "route", "reviewers": name("Finance"), "quorum": 1, "reason": words("It is large."), "based_on": 0}
    admin.submit("/rules/rule/", "backtest", do="backtest", **rule)
    admin.submit("/rules/rule/", do="save", **rule)

    erased = claims["erase"]["id"]
    operating.post(f"/runs/{erased}/cancel")
    code = admin.find(f"/privacy/erase/?what={erased}", r'name="code" value="(.*?)"')
    admin.submit("/privacy/erase/", what=erased, code=code, reason=words("Ticket 7"))
    admin.submit("/privacy/holds/new/", what=claims["approve"]["id"], reason=words("Matter 12"))
    operator.submit("/dashboard/stop/", covers="workflow:seat", reason=words("The hall is closed."))
    _, stranded = start(name("renewal"), "R-1"), start(name("renewal"), "R-2")
    _deploy_next_release(site, operator, f"{name('renewal')} v2")
    operating.post(f"/runs/{stranded['id']}/signals/signed", json={}).raise_for_status()
    settled(stranded)

    requests = auditing.get("/obligations", params={"limit": 200}).json()["items"]
    runs = operating.get("/runs", params={"limit": 200}).json()["items"]
    runs = [each for each in runs if each["workflow"] != "seat" or each["status"] == "failed"]
    [edited] = pending(auditing, claims["edit"])
    [paid] = auditing.get("/obligations", params={"run": claims["approve"]["id"]}).json()["items"]
    admin.answers["evidence-report"] = _report(admin, claims["approve"])
    contracts = [each for each in requests if each["action"] == "file_draft"]
    for_operators = [each for each in requests if each["kind"] not in ("approval", "question")]
    own = reviewing.get("/obligations", params={"limit": 200}).json()["items"]
    chosen = "&".join(f"chosen={each['id']}" for each in pending(reviewing)[-3:])
    return {
        "reviewer": _one_of_each("obligation", own, "status", "action", "quorum") | {"bulk": f"/inbox/bulk/?{chosen}"},
        "operator": _one_of_each("obligation", for_operators, "kind") | _one_of_each("run", runs, "workflow", "status"),
        "admin": {
            **_one_of_each("obligation", contracts, "action"),
            "story": f"/history/{paid['run']}/decisions/{paid['id']}/",
            "story-edited": f"/history/{edited['run']}/decisions/{edited['id']}/",
            "run-as-admin": agents_run["url"],
            "obligation-as-admin": edited["url"],
            "correct-run": f"/runs/{trip['id']}/correct/",
            "erase": f"/privacy/erase/?what={claims['reject']['id']}",
            "history-filtered": "/history/?kind=decision",
            "person-agent": program,
            "reset-two-step": f"{program}two-step/",
        },
        "stranger": {"outsider": re.search(r'id="link" data-copy="(.*?)"', shared.text)[1]},
    }


def _report(admin, run):
    """What an outsider opens, as if it were a page."""
    bundle = admin.submit("/history/export/evidence/", "evidence-report", of=run["id"])
    with zipfile.ZipFile(io.BytesIO(bundle.content)) as archive:
        return httpx.Response(200, content=archive.read("report.html"))


def _administer(admin, operator, words, name):
    """Gives the page of an agent's account."""
    invited = {"name": name("sample-newcomer"), "email": f"{name('newcomer', 60)}@example.com", "roles": "reviewer"}
    admin.submit("/people/invite/", "invitation", new_group=words("claims")[-150:].strip(), **invited)
    program = admin.submit("/people/add-agent/", name=name("sample-program"))
    admin.submit("/credentials/", name=name("garage_key", 60), value="sample-value-of-a-credential")
    admin.submit("/callbacks/", address=f"https://example.com/{name('hooks')}")
    # Nothing listens there, so its messages fail.
    hook = {"url": f"http://127.0.0.1:{free_port()}/{name('in')}", "secret": base64.b64encode(b"sample" * 5).decode()}
    admin.submit("/notifications/channels/new/webhook/", is_on="on", **hook)
    operator.submit("/dashboard/limits/", on=f"action:{name('settle_claim')}", concurrency=4, per=60)
    times = {"name": name("nightly", 60), "cron": "0 3 1 1 *", "zone": "Europe/Berlin", "revision": 0}
    operator.submit("/dashboard/schedules/new/?workflow=tour", labels=f"customer={name('sample-shop')}", **times)
    return re.match(r"/people/\d+/", program.url.path)[0]


def _deploy_next_release(site, operator, workflow):
    def is_deployed():
        with suppress(httpx.TransportError):
            return workflow in operator.get("/dashboard/workers/").text

    (site.folder / "next-release").touch()
    site.kill("web")
    site.kill("worker", signal.SIGTERM)
    until(is_deployed, "the next release")


def _one_of_each(route, things, *traits):
    return {
        "-".join([route, *(str(each[trait]).replace("/", "-")[:14] for trait in traits)]): each["url"]
        for each in things
    }
