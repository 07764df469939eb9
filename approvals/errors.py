"""Why a decision was refused. Each message is for the person who tried."""


class Refused(Exception):
    pass


class NotVisible(Refused):
    pass


class NotAllowed(Refused):
    pass


class Outdated(Refused):
    """The obligation was settled, or changed, since the person looked."""


class Malformed(Refused):
    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field
