"""The error for a variable that logs or traces cannot work with."""


class WrongSetting(Exception):
    """The message is one sentence, which names the variable and says what to change."""
