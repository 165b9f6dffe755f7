"""Drops transcripts that nobody could have spoken, whichever recogniser wrote them."""

import re

from antiphon.audio.pcm import LISTEN_RATE, Samples
from antiphon.engines.protocols import Asr, Transcript
from antiphon.engines.runtime.job import note
from antiphon.scripts import KANA_AND_HAN

# Fast talkers reach about six words a second. These are far beyond that, so only a runaway decoder trips.
_WORDS_PER_SECOND = 12
_SPARE_WORDS = 12
_LETTERS_PER_WORD = 8  # what an unbroken run, such as a script without spaces, counts as
_SYLLABLE_SIGN = re.compile(rf"[{KANA_AND_HAN}\uac00-\ud7af]")  # kana, Han and Hangul

# A tag holds no digit, unlike an area code or a sum, and a token limit may have left it open.
_SOUND_TAG = re.compile(r"[\[(（【][^\])）】\d]*(?:[\])）】]|$)|\*[^*\s\d][^*\d]*\*|[♪♫]+")
_SPEAKER_CHANGE = re.compile(r"^(- |-(?=[^\W\d])|>> ?)")  # as subtitles mark it


def spoken_words(text: str) -> str:
    """`text` without sound tags such as "[Music]", or nothing if no word is left."""
    text = " ".join(_SOUND_TAG.sub(" ", text).split())
    text = _SPEAKER_CHANGE.sub("", text)
    return text if any(character.isalnum() for character in text) else ""


class GuardedAsr:
    def __init__(self, inner: Asr) -> None:
        self._inner = inner

    async def transcribe(self, audio: Samples, prefix: str = "") -> Transcript:
        return believable(await self._inner.transcribe(audio, prefix), len(audio))


def believable(heard: Transcript, samples: int) -> Transcript:
    text = spoken_words(heard.text)
    if _word_count(text) > _SPARE_WORDS + _WORDS_PER_SECOND * samples / LISTEN_RATE:
        note(rejected="impossible speaking rate")
        return Transcript("", 0.0)
    if heard.text.strip() and not text:
        note(rejected="no words")
        return Transcript("", 0.0)
    return Transcript(text, heard.confidence, heard.end_of_turn)


def _word_count(text: str) -> float:
    rest, syllables = _SYLLABLE_SIGN.subn(" ", text)
    runs = re.split(r"[\s,.;:!?，。、！？-]+", rest)
    return syllables + sum(max(1, len(run) / _LETTERS_PER_WORD) for run in runs if run)
