"""Writes Mandarin one way, since a recogniser wavers between scripts from one turn to the next."""

import re

from opencc import OpenCC

from antiphon.audio.pcm import Samples
from antiphon.engines.protocols import Asr, Transcript
from antiphon.scripts import KANA_AND_HAN, joined

_FULL_WIDTH = dict(zip(",.?!:;", "，。？！：；", strict=True))
_MARK_AFTER_HAN = re.compile(rf"(?<=[{KANA_AND_HAN}])([,?!:;]|\.(?!\.)) ?")


class SimplifiedAsr:
    """Simplified characters and full-width punctuation."""

    def __init__(self, inner: Asr) -> None:
        self._inner = inner
        self._converter = OpenCC("t2s")

    async def transcribe(self, audio: Samples, prefix: str = "") -> Transcript:
        heard = await self._inner.transcribe(audio, prefix)
        text = _MARK_AFTER_HAN.sub(lambda mark: _FULL_WIDTH[mark[1]], self._converter.convert(heard.text))
        return Transcript(joined(text), heard.confidence)
