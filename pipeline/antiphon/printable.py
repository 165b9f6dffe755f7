"""Makes other people's text safe for a terminal."""

import re

# Control characters, halves of a character, and marks that reorder or break a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(value: object) -> str:
    return _UNPRINTABLE.sub(" ", str(value))
