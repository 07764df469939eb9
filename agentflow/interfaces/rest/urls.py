"""The routes under /api/v1."""

urlpatterns: list[object] = []
