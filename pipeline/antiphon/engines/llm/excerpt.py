"""The part of a long message that is searched for what it asks."""

END_LENGTH = 500  # characters; a pattern holds the interpreter, and so every call, for as long as it runs


def both_ends(text: str) -> str:
    """Leaves out the middle of a long text, since people put their question first or last."""
    return text if len(text) <= 2 * END_LENGTH else f"{text[:END_LENGTH]} … {text[-END_LENGTH:]}"
