"""Streams a voice that can only make a whole phrase at a time."""

from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable

import numpy as np

from antiphon.audio import shaping
from antiphon.audio.pcm import silence
from antiphon.engines.protocols import Speech, WordEnd
from antiphon.engines.tts.shared.phonemes import phrases

# Characters. A phrase is one step that cannot be interrupted, and nothing of it is heard before its end.
LONGEST_ON_A_CPU = 120


class TooLongError(Exception):
    """A phrase has more phonemes than the model takes, as one full of long numbers can."""


async def in_turn(
    text: str, longest: int, render: Callable[[str], Awaitable[Speech]], speed: float
) -> AsyncGenerator[Speech, None]:
    """Each phrase from its first sound to the pause that its punctuation asks for, with its words placed."""
    played = 0.0
    waiting = deque(phrases(text, longest))
    while waiting:
        offset, phrase = waiting.popleft()
        try:
            speech = await render(phrase)
        except TooLongError:
            parts = [(offset + at, part) for at, part in phrases(phrase, len(phrase) * 2 // 3)]
            waiting.extendleft(reversed(parts))
            continue
        rate = speech.rate
        begun = shaping.from_onset(speech.samples, rate)
        if not len(begun):
            continue
        spoken = shaping.until_silence(begun, rate)
        skipped = (len(speech.samples) - len(begun)) / rate
        words = tuple(
            WordEnd(offset + end.offset, played + min(max(end.seconds - skipped, 0), len(spoken) / rate))
            for end in speech.words
        )
        samples = np.concatenate([spoken, silence(round(shaping.pause_after(phrase) / speed * rate))])
        played += len(samples) / rate
        yield Speech(samples, rate, words)
