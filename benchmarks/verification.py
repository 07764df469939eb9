"""`agentflow audit verify` over 1,000,000 events, or as many as are named. Exits with 1 if it misses a target."""

import copy
import json
import os
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from typing import Any

import psutil

from agentflow.site import bootstrap
from agentflow.testing import installation

EVENTS, TARGET_RATE, TARGET_MB = 1_000_000, 20_000, 300
_RUNS_A_BATCH = 2000


def one_real_run() -> Any:
    from tests.support.cast import Cast
    from tests.support.driving import Engine
    from tests.support.refunds import define_refund

    engine, reviewer = Engine(), Cast().reviewer
    return engine.approve(engine.start(define_refund().workflow), reviewer)


def store_copies(original: Any, count: int) -> None:
    """Each has its own keys, salts and chain, and its own obligation, decision and effect."""
    from approvals.models import Decision, Obligation
    from audit import chain
    from audit.encryption import keys
    from audit.models import Event

    events = list(Event.objects.filter(trail=original.id).order_by("seq"))
    payloads = [original.cipher.decrypt(each.payload, each.place)[16:] for each in events]
    state = original.stored_state()[1]
    rows = [original, Obligation.objects.get(), original.effects.get(), Decision.objects.get()]

    def one_copy() -> list[Any]:
        run, obligation, effect, decision = (copy.copy(each) for each in rows)
        run.id, obligation.id, effect.id, run.head = uuid.uuid4(), uuid.uuid4(), uuid.uuid4(), chain.START
        run.keyring = obligation.keyring = keys.new_keyring(run.id)
        obligation.owner_id = effect.run_id = run.id
        effect.approval_id = decision.obligation_id = obligation.id
        run.state_box = run.cipher.encrypt(state, f"state {run.state_seq}")
        refs, chained = {rows[1].id: obligation.id, rows[2].id: effect.id}, [copy.copy(each) for each in events]
        for event, payload in zip(chained, payloads, strict=True):
            event.trail, event.ref, salted = run.id, refs.get(event.ref), os.urandom(16) + payload
            event.payload, event.commitment = run.cipher.encrypt(salted, event.place), chain.commit_to(salted)
            event.hash = run.head = chain.link(run.head, event, event.commitment)
        return [run.keyring, run, obligation, effect, decision, *chained]

    for done in range(0, count, _RUNS_A_BATCH):
        _load([row for _ in range(min(_RUNS_A_BATCH, count - done)) for row in one_copy()])


def _load(rows: list[Any]) -> None:
    from django.db import connection, transaction

    with transaction.atomic(), connection.cursor() as cursor:
        for model in dict.fromkeys(map(type, rows)):
            fields = [each for each in model._meta.concrete_fields if each is not model._meta.auto_field]
            as_json = {each.attname for each in fields if each.get_internal_type() == "JSONField"}
            columns = ", ".join(f'"{each.column}"' for each in fields)
            with cursor.copy(f"COPY {model._meta.db_table} ({columns}) FROM STDIN") as stream:
                for row in (vars(each) for each in rows if type(each) is model):
                    names = (each.attname for each in fields)
                    stream.write_row([json.dumps(row[name]) if name in as_json else row[name] for name in names])


def main() -> int:
    wanted = int(sys.argv[1]) if sys.argv[1:] else EVENTS
    with installation.temporary() as variables:
        bootstrap.connect(migrate=True)
        from django.db import connection

        from audit.models import Event
        from audit.seals import sealing

        run = one_real_run()
        store_copies(run, wanted // run.seq)
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")
        events, began = Event.objects.count(), time.monotonic()
        sealing.seal()
        print(f"Sealing {events:,} events    {events / (time.monotonic() - began):,.0f} a second")

        command, began = [sys.executable, "-m", "agentflow", "audit", "verify"], time.monotonic()
        with subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True) as verifier:
            peak, process = 0, psutil.Process(verifier.pid)
            while verifier.poll() is None:
                with suppress(psutil.Error):
                    everyone = [process, *process.children(recursive=True)]
                    peak = max(peak, sum(each.memory_info().rss for each in everyone))
                time.sleep(0.05)
            rate, said = events / (time.monotonic() - began), verifier.communicate()[0]
    assert f"whole: {events:,} events" in said and f"witness: {events:,}" in said, said
    print(f"Verifying them, start-up included   {rate:,.0f} a second  target: at least {TARGET_RATE:,}")
    print(f"Its processes' peak resident memory {peak / 1e6:.0f} MB  target: under {TARGET_MB}")
    return rate < TARGET_RATE or peak / 1e6 >= TARGET_MB


if __name__ == "__main__":
    sys.exit(main())
