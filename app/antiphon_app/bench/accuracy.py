"""How well the server heard: by the word, or by the character where a script has no spaces."""

import re
from collections.abc import Sequence

import jiwer
from whisper_normalizer.basic import BasicTextNormalizer
from whisper_normalizer.english import EnglishTextNormalizer

from antiphon.scripts import KANA_AND_HAN
from antiphon_app.bench.figures import Figures
from antiphon_app.bench.turns import MeasuredTurn


def error_rates(turns: Sequence[MeasuredTurn], language: str) -> Figures:
    """A turn with no transcript has lost all its words, unless the server never sends one."""
    normalise = EnglishTextNormalizer() if language == "en" else BasicTextNormalizer()
    by_word: list[tuple[str, str]] = []
    by_character: list[tuple[str, str]] = []
    for turn in turns if any(turn.transcript is not None for turn in turns) else ():
        said, heard = turn.text or "", turn.transcript or ""
        if re.search(f"[{KANA_AND_HAN}]", said):
            by_character.append((_characters(said), _characters(heard)))
        elif normalise(said).strip():
            by_word.append((normalise(said), normalise(heard)))
    return {"word_error_rate": _rate(by_word), "character_error_rate": _rate(by_character)}


def _characters(text: str) -> str:
    return " ".join(character for character in text.casefold() if character.isalnum())


def _rate(pairs: list[tuple[str, str]]) -> float | None:
    return round(jiwer.wer([said for said, _ in pairs], [heard for _, heard in pairs]), 4) if pairs else None
