"""What the examples that read a file of many items share: their titles name the bad ones, while the rest go on."""

MOST_NAMED = 20


def naming_bad_rows(title: str, numbers: list[int]) -> str:
    """Only their numbers, because a title is stored in the clear, and a reason may quote a value."""
    if not numbers:
        return title
    named = ", ".join(map(str, numbers[:MOST_NAMED]))
    more = f" and {len(numbers) - MOST_NAMED:,} more" if len(numbers) > MOST_NAMED else ""
    return f"{title}. Could not read row {named}{more}"
