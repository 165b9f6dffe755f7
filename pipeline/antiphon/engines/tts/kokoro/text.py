"""Text to Kokoro's phonemes: the IPA, with one letter for each diphthong and affricate."""

import re
from collections.abc import Mapping

from antiphon.engines.tts.kokoro.source import Accent
from antiphon.engines.tts.shared import espeak
from antiphon.engines.tts.shared.phonemes import Phrase, read_phrase

SOUNDLESS = "$ .,;:!?ˈˌ"

_EVERYWHERE = {"aɪ": "I", "aʊ": "W", "eɪ": "A", "oʊ": "O", "ɔɪ": "Y", "dʒ": "ʤ", "tʃ": "ʧ"}
_ENGLISH = _EVERYWHERE | {"ɚ": "əɹ", "ɐ": "ə", "r": "ɹ", "x": "k", "ɬ": "l", "ʲ": "", "n\u0329": "ᵊn"}
_SPELLINGS = {  # by espeak-ng voice
    "en-us": _ENGLISH | {"ɜːɹ": "ɜɹ", "ɜː": "ɜɹ", "ː": "", "ɾ": "T", "ʔ": "t", "o": "ɔ"},
    "en": _ENGLISH | {"əʊ": "Q", "eə": "ɛː", "iə": "ɪə"},
}
_ELSEWHERE = _EVERYWHERE | {"ts": "ʦ", "dz": "ʣ", "c\u0327": "ç"}


class KokoroFrontEnd:
    def __init__(self, vocabulary: Mapping[str, int], accent: Accent) -> None:
        self._vocabulary, self._accent = vocabulary, accent
        self._soundless = {vocabulary[symbol] for symbol in SOUNDLESS}
        self._spellings = _SPELLINGS.get(accent.espeak_voice, _ELSEWHERE)
        self._respelled = re.compile("|".join(sorted(self._spellings, key=len, reverse=True)))

    def read(self, text: str) -> Phrase:
        return read_phrase(text, self._ids, self._soundless)

    def _ids(self, text: str) -> list[int]:
        if self._accent.language == "zh":
            from antiphon.engines.tts.kokoro.mandarin import transcribe

            phonemes = transcribe(text, self._by_espeak)
        else:
            phonemes = self._by_espeak(text)
        return [self._vocabulary[symbol] for symbol in phonemes.strip() if symbol in self._vocabulary]

    def _by_espeak(self, text: str) -> str:
        phonemes = espeak.transcribe(self._accent.espeak_voice, text)
        return self._respelled.sub(lambda found: self._spellings[found[0]], phonemes)
