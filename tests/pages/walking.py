"""What the walk of the URL table is made of: who tries a route, and the things that its address names."""

from functools import cached_property
from types import SimpleNamespace

from django.urls import URLResolver, get_resolver

from agentflow import File, Image, Webhook, Workflow, done
from agentflow.accounts import people
from agentflow.live import views as live
from agentflow.privacy import holds
from agentflow.schedules import changing
from agentflow.site import demo
from tests.agents.scripted import PROMPT, define_shop, stored
from tests.memory.errands import write_entry
from tests.privacy import erasing
from tests.support import requests, slack
from tests.support.refunds import Refund, define_refund
from tests.webhooks.sending import define_order

REFUSALS = (401, 403, 404, 405)


class Things:
    """`{run}` in a rule's address is the attribute of that name, which is made when it is first asked for."""

    def __init__(self, engine, cast):
        self.engine, self.cast = engine, cast
        self._file = File.from_bytes("evidence.gif", b"GIF89a")
        self.file = self._file.id
        asking = {"evidence": [Image("A picture", self._file)], "editable": ["amount"]}
        self._refund = define_refund(asking=asking).workflow

    def __getitem__(self, name):
        return getattr(self, name)

    @cached_property
    def run(self):
        """It is nobody's own, and waits for finance."""
        return self.engine.start(self._refund).id

    @cached_property
    def obligation(self):
        return self.engine.pending(SimpleNamespace(id=self.run))[0].id

    @cached_property
    def run_with_file(self):
        class Filed(Refund):
            file: File

        filed = Workflow("filed", state=Filed, start="end")
        filed.step(name="end")(lambda state, ctx: done())
        run = self.engine.start(filed, {"file": self._file})
        return f"{run.id}/files/{run.read_state().value['file']['id']}"

    @cached_property
    def agents_view(self):
        run = self.engine.start(define_shop("Done.").agent, PROMPT)
        return f"{run.id}/shown/{max(stored(run, 'view'))}"

    @cached_property
    def delegation(self):
        return requests.delegate(self.cast.reviewer, self.cast.second_reviewer).id

    @cached_property
    def operators_topic(self):
        return live.address(SimpleNamespace(user=self.cast.operator), "everything").rpartition("/")[2]

    @cached_property
    def demo_link(self):
        return demo.sign_in_link(people.add("sample-demo", ["reviewer"], is_sample=True)).rpartition("/")[2]

    @cached_property
    def webhook(self):
        return Webhook("shop", define_order(), secret_env="SHOP_SECRET", key="order", starts="placed").name

    @cached_property
    def schedule(self):
        return changing.make("daily", "refund", changing.Terms("@daily", "UTC"), None).id

    @cached_property
    def channel(self):
        return slack.set_up().id

    @cached_property
    def account(self):
        return self.cast.reviewer.pk

    @cached_property
    def agent(self):
        return people.add("sample-program", ["agent"]).pk

    @cached_property
    def group(self):
        return self.cast.reviewer.groups.get(name="finance").pk

    @cached_property
    def erasure(self):
        return erasing.erase(self.engine.start(erasing.define_note())).id

    @cached_property
    def hold(self):
        return holds.place(erasing.ACME, "A sample matter", "sample-admin").id

    @cached_property
    def _entry(self):
        return write_entry()

    entry = property(lambda self: self._entry.id)
    namespace = property(lambda self: self._entry.namespace_id)


def routes(patterns=None, prefix=""):
    """The whole pattern of every route, as `resolve(...).route` gives it."""
    for each in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + str(each.pattern).removeprefix("^")
        yield from routes(each.url_patterns, route) if isinstance(each, URLResolver) else [(route, each.name)]


def is_let_in(response, address):
    if response.status_code == 302 and response.url.startswith("/sign-in/?next="):
        return False
    assert response.status_code < 500 or address == "/readyz"
    return response.status_code not in REFUSALS
