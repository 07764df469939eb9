"""A marker that was put into everything cannot be got out again, by any route or from the database."""

import base64
import io
import itertools
import re
import zipfile
from types import SimpleNamespace

import pytest
from asgiref.sync import async_to_sync
from django.apps import apps
from django.db import connection
from django.urls import reverse

from agentflow.accounts import people, tokens
from agentflow.engine.models import Message, Run
from agentflow.memory.models import Entry, Mention, Namespace, Sketch, Word
from agentflow.privacy.models import Erasure, Hold
from approvals.models import Obligation
from audit import exporting, tables
from audit.models import Attachment, Event
from audit.seals import sealing, tree, witness
from audit.verification import verify
from tests.pages.walking import routes
from tests.privacy.erasing import erase
from tests.privacy.marked import MARKER, SUBJECT, plant

PARAMETER = re.compile(r"<(?:(\w+):)?(\w+)>")


def what_addresses_can_name(run, *, everything):
    """By a parameter's name, or else by its converter. A route that is added later is tried with these."""

    def some(rows, column="id"):
        return list(rows.values_list(column, flat=True)[: None if everything else 1])

    runs = list(
        dict.fromkeys(
            [run.id, *some(Run.objects.filter(message_count__gt=0)), *(some(Run.objects.all()) if everything else ())]
        )
    )
    asked = [
        *some(Obligation.objects.exclude(owner_id=None).order_by("-action")),
        *some(Obligation.objects.filter(owner_id=None)),
    ]
    trails = [*runs, asked[-1], *some(Namespace.objects.all()), *some(Hold.objects.all())]
    seqs = Event.objects.filter(trail=run.id).order_by("kind", "seq").distinct("kind")
    return {
        **dict.fromkeys(["run", "run_id"], runs),
        **dict.fromkeys(["id", "obligation_id"], asked),
        "trail": trails,
        "file_id": some(Attachment.objects.filter(keyring=run.id), "file_id"),
        "namespace_id": some(Namespace.objects.all()),
        "entry_id": some(Entry.objects.all()),
        "hold_id": some(Hold.objects.all()),
        "seq": some(seqs, "seq") if everything else [1],
        "ordinal": some(Message.objects.order_by("ordinal").distinct(), "ordinal") if everything else [3],
        "verb": ["retry", "cancel"],
        "uuid": [*trails, *asked],
        "int": [1],
        "": ["case"],
    }


def addresses(route, named):
    choices = [named.get(name) or named.get(converter) or named[""] for converter, name in PARAMETER.findall(route)]
    for values in itertools.product(*choices):
        filled = iter(values)
        yield "/" + PARAMETER.sub(lambda _, filled=filled: str(next(filled)), route).removesuffix("$")


def body_of(response):
    async def gather():
        return [part async for part in response]

    return b"".join(async_to_sync(gather)() if getattr(response, "is_async", False) else response)


def all_that_is_in(response):
    return response.serialize_headers().decode("latin-1") + unpacked(body_of(response))


def unpacked(body):
    """With what a download holds packed or encoded."""
    if zipfile.is_zipfile(io.BytesIO(body)):
        with zipfile.ZipFile(io.BytesIO(body)) as archive:
            body = b"\n".join(map(archive.read, archive.namelist()))
    decoded = [base64.b64decode(each[: len(each) // 4 * 4]) for each in re.findall(rb"[A-Za-z0-9+/]{24,}", body)]
    return b"\n".join([body, *decoded]).decode(errors="replace")


def walk(reader, named, methods):
    # Those with a token first, since one of the pages can revoke it.
    in_order = sorted(routes(), key=lambda each: not each[0].startswith(("api/", "metrics")))
    for (route, _), method in itertools.product(in_order, methods):
        # Among the routes that name nothing are those that would end the session.
        for address in addresses(route, named) if method == "GET" or "<" in route else ():
            is_api = address.startswith(("/api/", "/metrics"))
            response = reader.client.generic(
                method,
                address,
                b"{}" if is_api else b"",
                "application/json",
                query_params={"from": 1} if "compare" in address else None,
                headers=reader.bearer if is_api else None,
            )
            if response.status_code == 405:
                break
            yield f"{method} {address}", response.status_code, all_that_is_in(response)


def exports(reader):
    """Each way by which history leaves in bulk, by name."""
    answers = {
        f"{table}.{written_as}": reader.client.post(reverse("export"), {"table": table, "format": written_as})
        for table, written_as in itertools.product(exporting.TABLES, tables.FORMATS)
    }
    assert {each.status_code for each in answers.values()} == {200}
    return {name: all_that_is_in(each) for name, each in answers.items()}


def the_feed(reader):
    items, cursor = [], "0"
    while (page := reader.client.get("/api/v1/events", {"cursor": cursor}, headers=reader.bearer).json())["items"]:
        items, cursor = items + page["items"], page["next"]
    return items


def in_the_database():
    found = []
    with connection.cursor() as cursor:
        for table in {model._meta.db_table for model in apps.get_models()}:
            cursor.execute(f"SELECT 1 FROM {table} AS row WHERE row::text ~* %s", [f"{MARKER}|{MARKER.encode().hex()}"])
            found += [table] * bool(cursor.fetchone())
    return sorted(found)


@pytest.fixture
def reader(visitor):
    account = people.add("sample-everything", ["admin", "operator", "reviewer"], ["finance"])
    return SimpleNamespace(client=visitor(account), bearer={"Authorization": f"Bearer {tokens.issue(account)}"})


@pytest.mark.thorough
@pytest.mark.parametrize("everything", [False, True], ids=["each route", "each row"])
def test_after_erasure_nothing_can_produce_the_marker(engine, cast, reader, agentflow, everything):
    run = plant(engine, cast)
    named = what_addresses_can_name(run, everything=everything)
    sealing.seal()
    if everything:
        showing = (request for request, _, text in walk(reader, named, ["GET"]) if MARKER in text)
        assert len(list(itertools.islice(showing, 50))) == 50
    assert in_the_database() == ["approvals_obligation", "engine_run", "memory_namespace"]
    assert Word.objects.exists()

    erase(SUBJECT)
    sealing.seal()

    named["erasure_id"] = [Erasure.objects.get().id]
    answers = list(walk(reader, named, ["GET", "POST"]))
    assert [request for request, _, text in answers if MARKER in text.lower()] == []
    refused = [(request, status) for request, status, _ in answers if status >= 500 or status in (401, 429)]
    assert refused == [("GET /readyz", 503)]
    stories = [text for request, status, text in answers if status == 200 and re.search("/decisions/[^/]+/$", request)]
    assert (len(stories) >= 2, all("erased" in text for text in stories)) == (True, True)
    assert [request for request, _, text in answers if "damaged" in text and "/api/v1/openapi" not in request] == []
    its_own = [
        each for each in answers if each[0].startswith("GET") and re.search(f"{run.id}|{named['id'][0]}", each[0])
    ]
    silent = [request for request, status, text in its_own if status in (200, 410) and "erased" not in text.lower()]
    assert (silent, len(its_own) > 15) == ([], True)
    assert in_the_database() == []
    assert not any(model.objects.exists() for model in (Word, Mention, Sketch))
    assert MARKER not in "".join(file.read_text("latin-1") for file in witness.folder().rglob("*") if file.is_file())
    assert "erased" in agentflow("save-case", run.id)[0]
    assert verify().erased_trails == Run.objects.count() + 3


def test_after_erasure_no_export_holds_the_marker_and_the_feed_skips_nothing(engine, cast, reader, agentflow):
    plant(engine, cast)
    assert [name for name, text in exports(reader).items() if MARKER not in text] == []

    erase(SUBJECT)

    after = exports(reader)
    assert [name for name, text in after.items() if MARKER in text or "damaged" in text or "erased" not in text] == []
    sealing.seal()
    fed = the_feed(reader)
    assert (len(fed), MARKER in str(fed)) == (Event.objects.count(), False)
    # The feed opens the journals, which no erasure reaches.
    assert sum(each["kind"] == "refusal.decision" and bool(each["data"]) for each in fed) == 2
    assert agentflow("audit", "verify")[0] == 0


@pytest.mark.thorough
def test_after_erasure_every_bundle_verifies_and_lacks_the_marker(engine, cast, reader, agentflow, tmp_path):
    run = plant(engine, cast)
    scopes = [
        {"of": run.id},
        *({"of": each.id} for each in Obligation.objects.all()),
        {"since": "2000-01-01", "until": "2100-01-01"},
    ]

    def bundles():
        for scope in scopes:
            answer = reader.client.post(reverse("evidence"), {**scope, "reveal": "on"})
            assert answer.status_code == 200, scope
            (path := tmp_path / "bundle.zip").write_bytes(content := body_of(answer))
            status, said = agentflow("audit", "verify-bundle", path, "--key", tree.key())
            assert status == 0, (scope, said)
            yield MARKER in unpacked(content), "erased" in said

    assert set(bundles()) == {(True, False)}
    erase(SUBJECT)
    assert set(bundles()) == {(False, True)}
