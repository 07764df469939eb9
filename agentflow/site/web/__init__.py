"""The layers that a request passes on its way to a view."""
