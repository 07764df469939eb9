"""The refusals that A2A has names for."""

from agentflow.interfaces.visits import Own


class TaskNotFound(Own):
    pass


class TaskNotCancelable(Own):
    pass


class UnsupportedOperation(Own):
    pass


class ContentTypeNotSupported(Own):
    pass
