"""Sample values, as they usually are or very long."""


def stretch(is_long):
    """Gives `words`, for texts, which grow both with spaces and without; and `name`, for what can have no space."""

    def words(text):
        return f"{text} {'and so on at great length, ' * 4}{'W' * 70}" if is_long else text

    def name(text, length=90):
        return (text + "_unbroken" * length)[:length] if is_long else text

    return words, name
