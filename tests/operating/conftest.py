from tests.pages.conftest import visitor

__all__ = ["visitor"]
