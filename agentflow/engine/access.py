"""Who may see a run, its state, and who may do what to it. Pages and the API both ask here."""

from uuid import UUID

from django.db.models import QuerySet

from agentflow.engine.models import Run
from audit.access import Account

_OWN_VERBS = ("signal", "cancel")


def sees_all(account: Account) -> bool:
    return account.has_perm("engine.read_runs") or account.has_perm("engine.operate_runs")


def sees_runs(account: Account) -> bool:
    return sees_all(account) or may_start(account)


def visible_to(account: Account) -> QuerySet[Run]:
    if sees_all(account):
        return Run.objects.all()
    return Run.objects.filter(started_by=account.username) if may_start(account) else Run.objects.none()


def find(account: Account, run_id: UUID) -> Run | None:
    return visible_to(account).select_related("keyring").filter(id=run_id).first()


def may_start(account: Account) -> bool:
    return account.has_perm("engine.start_runs")


def may_operate(account: Account) -> bool:
    return account.has_perm("engine.operate_runs")


def may_manage_credentials(account: Account) -> bool:
    return account.has_perm("engine.manage_credentials")


def may_read_state(account: Account, run: Run) -> bool:
    return account.has_perm("engine.read_runs") or _is_own(account, run)


def may(account: Account, verb: str, run: Run) -> bool:
    """`verb` is signal, pause, resume, cancel, retry, roll back, fork or correct."""
    if verb == "correct":
        return account.has_perm("engine.correct_runs") and may_read_state(account, run)
    # A rollback keeps its run's starter, who must not be able to stop it.
    return may_operate(account) or (verb in _OWN_VERBS and _is_own(account, run) and not run.rolls_back_id)


def _is_own(account: Account, run: Run) -> bool:
    return may_start(account) and run.started_by == account.username
