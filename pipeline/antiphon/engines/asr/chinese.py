"""Writes Mandarin one way, since a recogniser wavers between scripts from one turn to the next."""

import re
from dataclasses import replace
from functools import cache

from opencc import OpenCC

from antiphon.audio.pcm import Samples
from antiphon.engines.protocols import Asr, Transcript
from antiphon.scripts import KANA_AND_HAN, joined

_FULL_WIDTH = dict(zip(",.?!:;", "，。？！：；", strict=True))
_MARK_AFTER_HAN = re.compile(rf"(?<=[{KANA_AND_HAN}])([,?!:;]|\.(?!\.)) ?")
_converter = cache(lambda: OpenCC("t2s"))


def simplified(text: str) -> str:
    """In simplified characters, with full-width punctuation."""
    return joined(_MARK_AFTER_HAN.sub(lambda mark: _FULL_WIDTH[mark[1]], _converter().convert(text)))


class SimplifiedAsr:
    def __init__(self, inner: Asr) -> None:
        self._inner = inner
        _converter()  # now, rather than in a caller's turn

    async def transcribe(self, audio: Samples, prefix: str = "") -> Transcript:
        heard = await self._inner.transcribe(audio, prefix)
        return replace(heard, text=simplified(heard.text))
