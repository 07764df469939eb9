"""The runs that one worker has been offered, in the order in which its threads take them."""

from collections import OrderedDict
from uuid import UUID

from agentflow.engine.worker.claiming import Offer

_Line = OrderedDict[UUID, Offer]


class Backlog:
    """Those that a person has just let go on come first. Then each workflow has a turn, however many it has waiting.

    However often a run is offered, it is here once. The caller keeps threads apart.
    """

    def __init__(self) -> None:
        self._urgent = _Line()
        self._by_workflow: OrderedDict[str, _Line] = OrderedDict()
        self._offers: dict[UUID, Offer] = {}

    def __len__(self) -> int:
        return len(self._offers)

    def add(self, offer: Offer) -> None:
        if known := self._offers.get(offer.run_id):
            if known.is_urgent or not offer.is_urgent:
                return
            self._remove(known)
        line = self._urgent if offer.is_urgent else self._by_workflow.setdefault(offer.workflow, _Line())
        line[offer.run_id] = self._offers[offer.run_id] = offer

    def take(self, *, only_urgent: bool = False) -> Offer | None:
        if self._urgent:
            offer = next(iter(self._urgent.values()))
        elif self._by_workflow and not only_urgent:
            workflow, line = next(iter(self._by_workflow.items()))
            self._by_workflow.move_to_end(workflow)
            offer = next(iter(line.values()))
        else:
            return None
        self._remove(offer)
        return offer

    def _remove(self, offer: Offer) -> None:
        del self._offers[offer.run_id]
        line = self._urgent if offer.is_urgent else self._by_workflow[offer.workflow]
        del line[offer.run_id]
        if not (line or offer.is_urgent):
            del self._by_workflow[offer.workflow]
