"""What a reviewer typed, read by the author's types: a call's edited arguments, or the answer to a question."""

from typing import Any

from agentflow.engine.calls import effects
from agentflow.engine.reviews import requesting
from agentflow.engine.transition import Transition
from agentflow.workflow import limits, schemas, state
from agentflow.workflow.actions import Call, actions
from agentflow.workflow.errors import InvalidInput
from agentflow.workflow.files import noticing_files, unstored
from approvals.errors import Malformed, Outdated
from approvals.models import Obligation
from approvals.owners import Reading
from audit import attachments, codec


def read_arguments(obligation: Obligation, edited: dict[str, Any]) -> Reading:
    action = actions.get(obligation.request["action"], obligation.request["action_version"])
    if action is None:
        raise Outdated(f"This version of {obligation.action} is no longer loaded, so its call cannot be edited.")
    try:
        call = action.call(**edited)
        required = requesting.authority_over(call)
    except InvalidInput as error:
        raise Malformed.of("arguments", error.problems) from None
    except Exception as error:
        raise Malformed("arguments", f"Checking these arguments raised {type(error).__name__}.") from error
    arguments, shown = codec.decode(call.encoded), list(attachments.files_in(obligation.request["arguments"]))
    # A reference could name one of the run's own files, which the editor may never have seen.
    if any(file not in shown for file in attachments.files_in(arguments)):
        raise Malformed("arguments", "A file cannot be replaced or added by an edit.")
    return Reading(arguments, {}, required, call)


def take_edit(t: Transition, obligation: Obligation, call: Call) -> None:
    """The edited call takes the place of the one that was stored."""
    effects.amend(t, t.effect(t.run.effects.get(approval=obligation).id), call)


def read_answer(obligation: Obligation, answer: dict[str, Any]) -> Reading:
    if (model := schemas.find_model(obligation.request["model"])) is None:
        raise Outdated(f"The form of this question, {obligation.request['model']}, is no longer loaded.")
    try:
        with noticing_files() as files:
            tree = state.to_tree(model, state.from_input(model, answer))[1]
        limits.require_size(codec.dump(tree), "The answer")
    except InvalidInput as error:
        raise Malformed.of("answer", error.problems) from None
    # A reference could name one of the run's own files, which whoever answers may never have seen.
    if files.keys() - unstored(files).keys():
        raise Malformed("answer", "A file must come with its content.")
    return Reading(codec.unpack(tree), unstored(files))
