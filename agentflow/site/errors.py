"""The error for whatever stops agentflow from starting, and the wording of its causes."""


class SetupError(Exception):
    """Something that whoever runs agentflow must change. The message is one sentence, printed without a traceback."""


def cause_of(error: BaseException) -> str:
    """The first line of a library's error, to stand inside one of our sentences."""
    return str(error).strip().partition("\n")[0].rstrip(".:") or type(error).__name__
