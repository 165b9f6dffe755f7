"""The one espeak-ng of this process, which Piper brings and every voice shares."""

import threading
from functools import cache

from piper.phonemize_espeak import EspeakPhonemizer

espeak_lock = threading.Lock()  # it keeps its state in globals


def transcribe(voice: str, text: str) -> str:
    """`text` in the IPA, with its punctuation."""
    with espeak_lock:
        sentences = _phonemizer().phonemize(voice, text)
    return " ".join("".join(sentence) for sentence in sentences)


@cache
def _phonemizer() -> EspeakPhonemizer:
    return EspeakPhonemizer()
