"""Why a decision was refused. Each message is for the person who tried."""

from collections.abc import Mapping
from typing import Self


class Refused(Exception):
    pass


class NotVisible(Refused):
    def __init__(self) -> None:
        super().__init__("There is no such obligation, or it is not yours to see.")


class NotAllowed(Refused):
    pass


class NeedsFreshSignIn(NotAllowed):
    def __init__(self) -> None:
        super().__init__("Approving this takes a fresh sign-in. Open its page in a browser, and approve it there.")


class Outdated(Refused):
    """The obligation was settled, or changed, since the person looked."""


class Malformed(Refused):
    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.problems = {field: message}
        """By field: a dotted path, such as `arguments.amount`."""

    @classmethod
    def of(cls, part: str, problems: Mapping[str, str]) -> Self:
        error = cls(part, "; ".join(f"{field}: {why}" if field else why for field, why in problems.items()))
        error.problems = {f"{part}.{field}".rstrip("."): why for field, why in problems.items()}
        return error
