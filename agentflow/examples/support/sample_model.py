"""A script that stands in for a model, so that the example runs without an API key. It believes every complaint."""

import json
import re

from ..rulebook import SCRIPT, Results, Turn, model_or
from .orders import number_in

_EDITED = re.compile(r'A reviewer changed amount from "[^"]*" to "([^"]*)".* Its result: (pay-\d+)')


def _next_turn(complaint: str, answers: Results) -> Turn:
    results = {tool: given[-1] for tool, given in answers.items()}
    number = number_in(complaint)
    if number is None:
        return _finish("I am sorry to hear that. Please write again with your order number, such as 1003.")
    if "find_order" not in results:
        return f"I will look up order {number}.", "find_order", {"order": number}
    if results["find_order"].startswith("Error"):
        return _finish(f"I cannot find an order {number}. Please check the number on your receipt.")

    order = json.loads(results["find_order"])
    total, refund = order["total"], results.get("refund_order")
    if refund is None:
        why = f"The complaint fits order {number} ({order['item']}), which cost EUR {total}. I would refund it in full."
        return why, "refund_order", {"order": number, "amount": total}
    if edited := _EDITED.match(refund):
        total, refund = edited.groups()
    if refund.startswith("pay-"):
        return _finish(f"I am sorry about order {number}. We have refunded EUR {total}, as payment {refund}.", total)
    if "already made this call" in refund:
        return _finish(f"Order {number} has already been refunded.")
    return _finish(f"I am sorry: I could not refund order {number}. {refund.removeprefix('Error: ')}")


def _finish(reply: str, refunded: str = "0") -> Turn:
    return reply, "final_result", {"reply": reply, "refunded": refunded}


configured_or_sample = model_or(_next_turn, SCRIPT)
