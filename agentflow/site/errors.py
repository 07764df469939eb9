"""The error for whatever stops agentflow from starting."""


class SetupError(Exception):
    """Something that whoever runs agentflow must change. The message is one sentence, printed without a traceback."""
