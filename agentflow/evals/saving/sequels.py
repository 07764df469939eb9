"""What a run was told after a case's beginning: its calls' results as stubs, and what people did as replies."""

from collections import Counter
from collections.abc import Iterator

from django.contrib.auth import get_user_model

from agentflow.engine.models import Effect
from agentflow.engine.reviews import asking
from agentflow.engine.worker import entries
from agentflow.evals import moves
from agentflow.evals.cases import Table
from agentflow.evals.moves import History
from agentflow.evals.values import some
from approvals.models import Obligation
from audit import codec

_NEVER_TRIED = ("rejected", "returned", "expired", "withdrawn", "superseded", "cancelled")
_DECISIONS = {"approved": "approve", "rejected": "reject", "returned": "return"}


def stubs(history: History) -> list[Table]:
    """Each names only the arguments that tell it from its action's others."""
    ended: list[tuple[str, Table, Table]] = []
    for run, event in history:
        if event.kind == "effect.intended" and not moves.is_model_call(run, event.about):
            effect = Effect.objects.select_related("run__keyring").get(id=str(event.ref))
            outcome, arguments = effect.outcome, codec.decode(effect.encoded_arguments)
            if "result" in outcome:
                ended.append(
                    (effect.action, arguments, {} if outcome["result"] is None else {"result": outcome["result"]})
                )
            elif outcome.get("cause", "cancelled") not in _NEVER_TRIED:
                ended.append((effect.action, arguments, {"error": outcome["message"], "cause": outcome["cause"]}))
    calls = Counter(name for name, _, _ in ended)
    uses = Counter((name, key, codec.encode(value)) for name, arguments, _ in ended for key, value in arguments.items())
    found = []
    for name, arguments, ending in ended:
        telling = {key: value for key, value in arguments.items() if uses[name, key, codec.encode(value)] < calls[name]}
        found.append(some(name=name, arguments=telling) | ending)
    return found


def replies(history: History) -> Iterator[Table]:
    has_passed_one = False
    for run, event in history:
        if event.kind in moves.OPENINGS:
            obligation = Obligation.objects.select_related("keyring").get(id=str(event.ref))
            has_passed_one = has_passed_one or obligation.is_pending
            if reply := _reply_to(obligation):
                yield reply | some(title=has_passed_one and obligation.title)
        elif event.kind == "run.timed_out":
            yield {"timeout": True}
        elif event.kind == "step.entered" and "signal" in event.read(run.cipher).data.get("entry", {}):
            entry = entries.recall(run, event)
            yield {"signal": entry["signal"]} | ({} if entry["result"] is None else {"payload": entry["result"]})


def _reply_to(obligation: Obligation) -> Table | None:
    if obligation.status == "expired":
        return {"timeout": True}
    if obligation.status not in (*_DECISIONS, "answered"):
        return None
    decided, request = asking.summary(obligation), obligation.request
    # A rule or an outsider is not an account, and a sample reviewer takes its place.
    accounts = set(get_user_model().objects.filter(username__in=decided["by"]).values_list("username", flat=True))
    words = some(by=[name for name in decided["by"] if name in accounts], comment=decided["comment"])
    if obligation.status == "answered":
        return {"answer": asking.answer_to(obligation), **words}
    old = decided["edited_from"]
    edit = old and {name: value for name, value in request["arguments"].items() if value != old[name]}
    return {"decision": _DECISIONS[obligation.status], **words, **some(edit=edit, conditions=decided["conditions"])}
