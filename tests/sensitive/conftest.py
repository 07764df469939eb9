from tests.approvals.notifications.conftest import chat, hook, smtp
from tests.interfaces.conftest import api
from tests.pages.conftest import visitor

__all__ = ["api", "chat", "hook", "smtp", "visitor"]
