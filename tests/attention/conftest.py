from tests.approvals.notifications.conftest import chat, hook, smtp
from tests.pages.conftest import visitor

__all__ = ["chat", "hook", "smtp", "visitor"]
