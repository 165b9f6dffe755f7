"""Keeps a recogniser from hearing its hotwords in a sneeze."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from antiphon.audio.pcm import Samples
from antiphon.engines.protocols import Asr, Transcript
from antiphon.engines.runtime.job import current_job, note, working_on

SOUNDS_ALIKE = 0.3  # the share of letters that a name has in common with a plain guess at it


class CheckedHotwords:
    """A transcript that is mostly hotwords stands only if something like it is heard without them."""

    def __init__(self, inner: Asr, hotwords: Sequence[str]) -> None:
        self._inner = inner
        self._hotwords = re.compile("|".join(re.escape(_letters(word)) for word in hotwords))

    async def transcribe(self, audio: Samples, prefix: str = "") -> Transcript:
        heard = await self._inner.transcribe(audio, prefix)
        letters = _letters(heard.text)
        if 2 * len(self._hotwords.sub("", letters)) >= len(letters):
            return heard
        job = current_job()
        job.uses_hotwords = False
        try:
            with working_on(job):
                plain = await self._inner.transcribe(audio)
        finally:
            job.uses_hotwords = True
        # A name in another script than the plain guess shares no letters with it, however well it was heard.
        is_comparable = letters.isascii() and plain.text.isascii()
        if plain.text and (
            not is_comparable or SequenceMatcher(None, letters, _letters(plain.text)).ratio() >= SOUNDS_ALIKE
        ):
            return heard
        note(rejected="only hotwords")
        return plain


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())
