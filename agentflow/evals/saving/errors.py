"""Why a run cannot be saved."""


class Unsaved(Exception):
    """The message says why the run cannot be a case."""
