"""Checks of what the database holds: its keys, its processes, its people and its work."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

from django.conf import settings
from django.contrib.auth import get_user_model
from django.db import transaction

from agentflow.attention import lines
from agentflow.attention.line import Halts, Kind
from agentflow.cli.commands.backups import catalog, dumping
from agentflow.cli.commands.doctor.finding import Finding, ok, problem, skipped, warning
from agentflow.engine import presence
from agentflow.engine.models import Process
from agentflow.site import unlocking
from approvals.notifications.models import Channel
from audit import release
from audit.access import ROLE_PREFIX
from audit.encryption import masters
from audit.models import Keyring
from audit.seals import witness, witnessing
from audit.seals.tree import BrokenSeal, Tree

_BACKUP_IS_OLD_AFTER = timedelta(days=2)


def master_key() -> Iterator[Finding]:
    source = settings.AUDIT_MASTER_KEYS
    try:
        held = source.read()
    except masters.Unusable as error:
        yield problem(str(error))
        return
    # For such a database, unlocking would make a key.
    if Keyring._meta.db_table not in catalog.relations() or not Keyring.objects.exists():
        yield skipped("The database has nothing to open yet.")
        return
    unlocking.check()
    if len(held) > 1:
        yield warning(
            f"{source.source} holds {len(held)} keys.", "Run `agentflow keys rotate`, and keep only the first."
        )
    elif source.file and source.file.stat().st_mode & 0o007:
        yield warning(f"Every user may read {source.file}.", "Close it with `chmod 600`.")
    else:
        yield ok(f"The master key {held[0].id} in {source.source} opens the database.")


def processes() -> Iterator[Finding]:
    workers, schedulers = (list(presence.live(role)) for role in (presence.WORKER, presence.SCHEDULER))
    for role, live in ((presence.WORKER, workers), (presence.SCHEDULER, schedulers)):
        if not live:
            yield problem(f"No {role} is running.", f"Start one with `agentflow {role}`, or read why in its log.")
    if workers and schedulers:
        yield ok(f"Workers: {len(workers)}. Schedulers: {len(schedulers)}.")
    if deaf := [each for each in workers if not each.hearing]:
        yield warning(f"No message reaches {_names(deaf)}.", "Unless it is starting or stopping, check its REDIS_URL.")
    yield from _versions([*workers, *schedulers])
    yield from _witnesses([*workers, *schedulers])


def _versions(live: list[Process]) -> Iterator[Finding]:
    versions = {each.version or "unknown" for each in live} | {release.running().get("agentflow", "unknown")}
    for what, found in (
        ("versions of agentflow", versions),
        ("releases", {each.release or "unnamed" for each in live}),
    ):
        if len(found) > 1:
            yield warning(f"Several {what} are in use: {', '.join(sorted(found))}.", "Finish the deploy.")


def _witnesses(live: list[Process]) -> Iterator[Finding]:
    # Not `witness.identity`, which would give a folder its first.
    ours = str(next(witness.notes("identity"), {}).get("id"))
    if without := [each for each in live if each.version and not each.witness]:
        workers = [each for each in live if each.role == presence.WORKER]
        report = problem if workers and all(each in without for each in workers) else warning
        yield report(
            f"The witness cannot be written to by {_names(without)}, so no writing call starts there.",
            "Mend the folder that AGENTFLOW_WITNESS names for it.",
        )
    if apart := [each for each in live if each.witness not in ("", ours)]:
        yield warning(
            f"The witness of {_names(apart)} is not {witness.folder()}, so a restore here would miss what it saw.",
            "Give every process and command the same folder in AGENTFLOW_WITNESS.",
        )


def _names(named: Iterable[Process]) -> str:
    return ", ".join(sorted(f"the {each.role} {each.name}" for each in named))


def history() -> Iterator[Finding]:
    if not Keyring.objects.exists():
        yield skipped("The database has no history yet.")
        return
    try:
        # In this order, the tree is at least as new as the witness.
        held, sealed = witnessing.latest(), Tree.latest()
        if held and witnessing.left_behind():
            raise witnessing.disagreement(held, sealed.size)
    except BrokenSeal as error:
        yield warning(str(error), "After a restore, an admin must settle it. Otherwise run `agentflow audit verify`.")
    else:
        yield ok(f"Sealed events: {sealed.size:,}. The witness has {held.size if held else 0:,} of them.")


def attention() -> Iterator[Finding]:
    if not Keyring.objects.exists():
        yield skipped("The database has no work yet.")
        return
    with transaction.atomic():
        found = lines.current()
        # Looking brings some summaries up to date.
        transaction.set_rollback(True)
    # The check of processes has said those already.
    shown = [line for line in found if not line.is_routine and line.kind not in (Kind.NO_WORKER, Kind.NO_SCHEDULER)]
    for line in shown:
        report = problem if line.halts == Halts.EVERYTHING else warning
        yield report(f"{line.headline}. {line.cause}", line.remedy)
    if not shown:
        yield ok("No run or request needs attention.")


def accounts() -> Iterator[Finding]:
    active = get_user_model().objects.filter(is_active=True)
    lacks = {"admin": "nobody can manage people, or settle a restore", "operator": "nobody can settle a call in doubt"}
    missing = [role for role in lacks if not active.filter(groups__name=ROLE_PREFIX + role).exists()]
    for role in missing:
        yield warning(f"There is no {role}, so {lacks[role]}.", f"Run `agentflow user add NAME --role {role}`.")
    if not missing:
        yield ok(f"Active accounts: {active.count():,}, with an admin and an operator.")


def mail() -> Iterator[Finding]:
    media = set(Channel.objects.filter(is_on=True).values_list("medium", flat=True))
    if media:
        yield ok(f"Channels that are on: {', '.join(sorted(media))}. Their pages can send a test.")
    else:
        yield warning(
            "No channel is on, so nobody is told of a request or an alert until they look.",
            "An admin can set up mail, Slack or a webhook, under Admin, Channels.",
        )


def backups() -> Iterator[Finding]:
    remedy = "Run `agentflow backup FILE` each day, unless the database is backed up some other way."
    if (last := dumping.last_made()) is None:
        yield warning("The witness knows of no backup.", remedy)
    elif (age := datetime.now(UTC) - last) > _BACKUP_IS_OLD_AFTER:
        yield warning(f"The last backup is {age.days:,} days old.", remedy)
    else:
        yield ok(f"The last backup was made at {last:%Y-%m-%d %H:%M} UTC.")
