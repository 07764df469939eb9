"""Failed runs, grouped by their error. Errors are encrypted, so each is read once, and its fingerprint kept."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any

from django.db import connection, transaction
from django.db.models import Count, Max, Min, QuerySet
from django.urls import reverse

from agentflow.attention.line import Halts, Kind, Line, Link, counted, rows_of, workflow_name
from agentflow.attention.models import Failure
from agentflow.engine import controls, transition
from agentflow.engine.models import Run
from agentflow.engine.repairs import batches
from audit import codec
from audit.encryption import keys
from audit.encryption.cipher import Unreadable

MOST_GROUPS = 6
OTHERS, UNREAD = "others", "unread"
_MOST_WORDS = 40
_LONGEST_READ = 5000
_PARTICULAR = re.compile(r"[\d@]|://|\b[a-fA-F]{8,}\b")
_ERROR_CLASS = re.compile(r"[A-Za-z][\w.]*(Error|Exception):")
_STATUS = re.compile(r"\W*([1-5]\d\d)\W*")
_BEFORE_A_STATUS = re.compile(r"\W*(http|status|status_code|code|error|answered)\W*", re.IGNORECASE)
# One statement that waits for nobody: a run's commit deletes its row, and must not wait for a frozen reader.
_GROUP = """
    UPDATE attention_failure AS failure SET "group" = free.fingerprint FROM (
        SELECT id, fingerprint FROM attention_failure JOIN unnest(%s::bigint[], %s::text[]) AS read (id, fingerprint)
        USING (id) FOR UPDATE OF attention_failure SKIP LOCKED
    ) AS free WHERE failure.id = free.id
"""


def gist(message: str) -> str:
    """Without its ids, numbers and addresses. An HTTP status stays, since a 401 is mended otherwise than a 503."""
    kept: list[str] = []
    for word in message[:_LONGEST_READ].split():
        if (status := _STATUS.fullmatch(word)) and kept and _BEFORE_A_STATUS.fullmatch(kept[-1]):
            kept.append(status[1])
        elif not _PARTICULAR.search(word) or _ERROR_CLASS.fullmatch(word):
            kept.append(word)
        elif kept[-1:] != ["#"]:
            kept.append("#")
    return " ".join(kept[:_MOST_WORDS])


def error_of(run: Run) -> str:
    try:
        return str(run.ending.get("message", ""))
    except Unreadable:
        return "Its error cannot be read, since the record is damaged."


def read(most: int) -> bool:
    """Put the newest that are in no group into theirs. Says whether there may be more."""
    unread = Failure.objects.filter(group="").order_by("-id").select_related("run__keyring")
    found = list(unread.only("workflow", "step", "cause", "run__ending_box", "run__keyring__record")[:most])
    if not found:
        return False
    with connection.cursor() as cursor:
        cursor.execute(_GROUP, [[each.id for each in found], [_group_of(each) for each in found]])
        return bool(cursor.rowcount == most)


def _group_of(failure: Failure) -> str:
    alike = ["failure", failure.workflow, failure.step, failure.cause, gist(error_of(failure.run))]
    return keys.fingerprint(codec.encode(alike)).hex()[:16]


def runs_of(group: str) -> QuerySet[Run]:
    return Run.objects.filter(id__in=Failure.objects.filter(group=group).values("run"))


def cancel(group: str, through: datetime, actor: str) -> tuple[int, int]:
    """Those of the group that had failed by then, a batch at a time. Gives how many, and how many are left."""
    members, cancelled = Failure.objects.filter(group=group), 0
    due = members.filter(at__lte=through).order_by("id").values_list("id", "run")
    for failure_id, run_id in list(due[: batches.MOST_AT_A_TIME]):
        with transaction.atomic():
            # Someone may have retried it meanwhile.
            transition.lock(run_id)
            if members.filter(id=failure_id).exists():
                controls.cancel(run_id, actor)
                cancelled += 1
    return cancelled, members.count()


def lines(also: Collection[str] = (), most: int = MOST_GROUPS) -> Iterator[Line]:
    """The largest groups, those named in `also` whatever their size, and one line for the rest."""
    if not (total := Failure.objects.count()):
        return
    unread = Failure.objects.filter(group="").count()
    sizes = (
        Failure.objects.exclude(group="").values("group").annotate(count=Count("id"), first=Min("id"), last=Max("at"))
    )
    largest = list(sizes.order_by("-count", "first")[:most])
    kept = sizes.filter(group__in=set(also) - {each["group"] for each in largest})
    yield from _of_groups([*largest, *kept])
    if (others := total - unread - sum(each["count"] for each in largest)) > 0 and len(largest) == most:
        yield Line(
            Kind.FAILED,
            counted(others, "more run has failed", "more runs have failed"),
            "Their errors are rarer than those above.",
            "Go through them by error.",
            (Link("See every error", rows_of(Kind.FAILED)),),
            which=OTHERS,
            count=others,
        )
    if unread:
        yield Line(
            Kind.FAILED,
            counted(unread, "failed run is", "failed runs are") + " still to be grouped",
            "Their errors are encrypted, and a scheduler has yet to read them.",
            "Wait a moment, or retry them from the list of runs.",
            (Link("See the failed runs", reverse("runs", query={"status": "failed"})),),
            which=UNREAD,
            count=unread,
            is_routine=True,
        )


def _of_groups(groups: list[Any]) -> Iterator[Line]:
    firsts = Failure.objects.in_bulk([each["first"] for each in groups])
    for each in groups:
        # It may have been retried since it was counted.
        if first := firsts.get(each["first"]) or Failure.objects.filter(group=each["group"]).order_by("id").first():
            yield _of_group(first, each["count"], each["last"])


def _of_group(first: Failure, count: int, latest: datetime) -> Line:
    runs = f"{counted(count, 'run', 'runs')} of {workflow_name(first.workflow)}"
    line = Line(
        Kind.FAILED,
        f"{runs} failed at {first.step}",
        f"The cause is “{first.cause.replace('_', ' ')}”.",
        "Mend the cause, and then retry the group. Cancel what can never succeed.",
        (Link("See the runs", rows_of(Kind.FAILED, first.group)),),
        which=first.group,
        count=count,
        since=first.at,
        latest=latest,
        example=first.run_id,
    )
    if first.cause != "no_migration":
        return line
    return replace(
        line,
        headline=f"The workers' code cannot carry on {runs} at {first.step}",
        remedy="Deploy a migration, or the code from before. The runs then go on by themselves.",
        halts=Halts.SOME,
    )
