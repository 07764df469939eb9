"""A hosting platform: what each application has had deployed. The last is live, and a rollback is one more."""

from http import HTTPStatus
from pathlib import Path

from .code import OfApp, OfCommit
from .refusal import Refusal, parse_or_refuse, query_or_refuse
from .service import Request, Routes, Store


class Release(OfCommit):
    error_rate: float
    """The share of requests that failed while it was live."""
    migrates_data: bool = False


class Deployment(Release):
    number: int
    key: str | None = None
    restores: int | None = None


class Rollback(OfApp):
    live: int
    target: int


class Deployments:
    def __init__(self, folder: Path) -> None:
        self.deployments = Store(folder / "deployments.jsonl", Deployment, lambda each: (each.app, each.number))
        self.routes: Routes = {
            "GET /deployments": lambda request: self._of(query_or_refuse(OfApp, request).app),
            "POST /deployments": self._deploy,
            "POST /rollbacks": self._roll_back,
        }

    def _of(self, app: str) -> list[Deployment]:
        return [each for each in self.deployments.all() if each.app == app]

    def _deploy(self, request: Request) -> Deployment:
        release = parse_or_refuse(Release, request.body)
        with self.deployments.lock:
            return self.deployments.put(Deployment(number=len(self._of(release.app)) + 1, **release.model_dump()))

    def _roll_back(self, request: Request) -> Deployment:
        order = parse_or_refuse(Rollback, request.body)
        with self.deployments.lock:
            history = self._of(order.app)
            if first := next((each for each in history if request.key and each.key == request.key), None):
                return first
            # The caller has checked this too, but a deploy can land between its check and its call.
            if len(history) != order.live:
                raise Refusal(f"Deployment {order.live} is no longer live.", HTTPStatus.CONFLICT)
            if not 1 <= order.target < order.live:
                raise Refusal(f"There is no earlier deployment {order.target}.")
            anew = {"number": order.live + 1, "key": request.key, "restores": order.target, "migrates_data": False}
            return self.deployments.put(history[order.target - 1].model_copy(update=anew))
