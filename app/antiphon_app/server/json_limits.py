"""Bounds a caller's JSON in size and shape before it is parsed, since parsing cannot be interrupted."""

from antiphon.errors import RequestError

MOST_VALUES = 20_000


def check_shape(text: str, most_values: int = MOST_VALUES) -> None:
    """Raises if `text` has too many keys and values, which are counted by the marks between them."""
    if len(text) <= most_values or _marks_in(text) <= most_values:
        return
    # Marks inside strings do not count.
    pieces = text.replace("\\\\", "").replace('\\"', "").split('"', 2 * most_values)
    if len(pieces) > 2 * most_values or _marks_in("".join(pieces[::2])) > most_values:
        raise RequestError("message_too_large", f"A message may hold {most_values:,} keys and values.")


def _marks_in(text: str) -> int:
    return sum(map(text.count, ",:[{"))
