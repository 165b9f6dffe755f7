"""Chooses each token, and notices when a reply has begun to go round in circles."""

from collections.abc import Sequence

import numpy as np

from antiphon.engines.llm.embedded.decoder import Logits

# Rounded weights make the long tail noisy, and one wild token derails a small model.
LEAST_SHARE_OF_BEST = 0.05

REPEATED_SENTENCE = 12  # tokens
REPEATED_ANYTHING = 32
SENTENCE_ENDS = tuple(".!?\n。！？")


def choose(logits: Logits, temperature: float, random: np.random.Generator) -> int:
    if temperature == 0:
        return int(logits.argmax())
    behind = logits.astype(np.float64) - logits.max()
    likely = np.flatnonzero(behind >= np.log(LEAST_SHARE_OF_BEST))
    odds = np.exp(behind[likely] / temperature)
    return int(random.choice(likely, p=odds / odds.sum()))


def is_looping(reply: Sequence[int], last_text: str) -> bool:
    """Whether the reply ends in a long run that it has said before. It is best cut where a sentence ends.

    Stopping leaves every other reply as the model meant it, whereas a repetition penalty corrupts numbers
    and names, and turns a loop into rambling.
    """
    length = REPEATED_SENTENCE if last_text.endswith(SENTENCE_ENDS) else REPEATED_ANYTHING
    tail = reply[-length:]
    return any(reply[start : start + length] == tail for start in range(len(reply) - length))
