"""Text to a Piper voice's phoneme ids."""

from pathlib import Path
from typing import Any, cast

from piper import PiperConfig, PiperVoice

from antiphon.engines.tts.shared.espeak import espeak_lock
from antiphon.engines.tts.shared.phonemes import Phrase, read_phrase

SOUNDLESS = "_^$ .,;:!?ˈˌ"


class PiperFrontEnd:
    def __init__(self, config: PiperConfig, downloads: Path) -> None:
        # Only its text side is used, so it needs no session.
        self._voice = PiperVoice(cast(Any, None), config, download_dir=downloads)
        self._known = config.phoneme_id_map
        self._soundless = {id_ for symbol in SOUNDLESS for id_ in self._known.get(symbol, ())}

    def read(self, text: str) -> Phrase:
        # A phoneme lasts through the padding id that follows it.
        return read_phrase(text, self._ids, self._soundless, width=2)

    def _ids(self, text: str) -> list[int]:
        with espeak_lock:
            sentences = self._voice.phonemize(text)
        phonemes = [phoneme for sentence in sentences for phoneme in (" ", *sentence)][1:]
        return self._voice.phonemes_to_ids([phoneme for phoneme in phonemes if phoneme in self._known])
