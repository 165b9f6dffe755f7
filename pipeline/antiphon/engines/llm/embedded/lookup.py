"""Guesses a reply's next tokens from text that it is repeating (prompt lookup decoding).

Checking a guess costs about a quarter of a step for each token, and never changes what the model writes.
"""

from collections.abc import Sequence

import numpy as np

SHORTEST_MATCH = 2
LONGEST_GUESS = 4


def guess_next(reply: Sequence[int], earlier: Sequence[int]) -> list[int]:
    """What followed the end of `reply` in `earlier`. The longer the match, the longer the guess."""
    text = np.asarray(earlier)
    ends, matched = np.arange(1, len(text)), 0
    for token in reversed(reply[-LONGEST_GUESS:]):
        ends_of_longer = ends[ends > matched]
        ends_of_longer = ends_of_longer[text[ends_of_longer - matched - 1] == token]
        if not len(ends_of_longer):
            break
        ends, matched = ends_of_longer, matched + 1
    return list(earlier[ends[-1] : ends[-1] + matched]) if matched >= SHORTEST_MATCH else []
