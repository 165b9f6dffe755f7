"""Mandarin as Kokoro was taught it: words apart, in the IPA, with an arrow for each tone."""

import re
import warnings
from collections.abc import Callable

import cn2an
import rjieba
from pinyin_to_ipa import pinyin_to_ipa
from pypinyin import Style, lazy_pinyin

HAN = "〇\u3400-\u9fff"
RUN = re.compile(rf"(?P<han>[{HAN}]+)|(?P<mark>[，、。！？；：,.!?;:])|(?:[^\W{HAN}]|['’])+")
MARKS = str.maketrans("，、。！？；：", ",,.!?;:")
# The third tone comes first, since its contour holds the others' letters.
TONES = {"˧˩˧": "↓", "˧˥": "↗", "˥˩": "↘", "˥": "→"}
SPELLINGS = TONES | {"ɻ\u0329": "ɨ", "ɹ\u0329": "ɨ", "ʈʂ": "ꭧ", "ts": "ʦ", "tɕ": "ʨ"}

warnings.filterwarnings("ignore", module="cn2an")  # it leaves a number that it cannot read as it is


def transcribe(text: str, foreign: Callable[[str], str]) -> str:
    """`foreign` reads whatever is not in Han characters."""
    phonemes = ""
    for run in RUN.finditer(cn2an.transform(text, "an2cn")):
        if run["mark"]:
            phonemes += run[0].translate(MARKS)
        elif run["han"]:
            phonemes += "".join(f" {_word(word)}" for word in rjieba.cut(run[0]))
        else:
            phonemes += f" {foreign(run[0])}"
    return phonemes


def _word(word: str) -> str:
    syllables = lazy_pinyin(word, Style.TONE3, errors="ignore", neutral_tone_with_five=True)
    phonemes = "".join(sound for syllable in syllables for sound in pinyin_to_ipa(syllable)[0])
    for written, taught in SPELLINGS.items():
        phonemes = phonemes.replace(written, taught)
    return phonemes
