"""Why nothing was erased, held or set. Each message is for the admin who asked."""


class Refused(Exception):
    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class Changed(Refused):
    def __init__(self) -> None:
        super().__init__("Nothing was erased, because this has changed since its preview. Read the new preview.")
