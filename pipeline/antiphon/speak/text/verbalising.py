"""Rewrites a piece of text as it should be said, keeping track of what became what."""

import re
from collections.abc import Mapping

from antiphon.speak.text.chinese import CHINESE
from antiphon.speak.text.chunk import UNSPACED, Chunk, Edit, apply_edits
from antiphon.speak.text.codes import CODES
from antiphon.speak.text.english import ADDRESSES, ENGLISH, TELEPHONES
from antiphon.speak.text.readings import Reading, compiled

_WORD_CHARACTER = rf"[^\W{UNSPACED}]"
_SPACED_WORD_CHARACTER = re.compile(rf"[^\W_{UNSPACED}]")
_HAN, _KANA, _LATIN_WORD = (re.compile(p) for p in ("[\u3400-\u9fff]", "[\u3041-\u30fa]", "[A-Za-z]{2,}"))
_ANY_LANGUAGE = compiled(
    # Punctuation left over from the chunk before, as the "!" of "What?!" is.
    (r"\A(?:\s*[?!,;:…。？！\"'”’)\]]+(?=\s)|\s*[?!。？！，、；：」』）》]+|\s*\.+(?!\w))+", ""),
    (r"[\[\]]", ""),
    (r"\n", " "),
)
_LONGEST_CUE = 48  # characters
# Voices drop the sign in many languages. The others' word is near enough to "minus".
_MINUS = {
    **dict.fromkeys(("es", "pt", "gl"), "menos"),
    **dict.fromkeys(("ru", "bg", "sr", "kk"), "минус"),
    **dict.fromkeys(("cs", "sk", "is"), "mínus"),
    "fr": "moins",
    "it": "meno",
    "nl": "min",
    "ca": "menys",
    "uk": "мінус",
    "fi": "miinus",
    "hu": "mínusz",
    "tr": "eksi",
    "el": "μείον",
    "vi": "âm",
    "ar": "سالب",
    "fa": "منفی",
    "he": "מינוס",
    "hi": "माइनस",
    "ja": "マイナス",
    "ko": "마이너스",
    "th": "ลบ",
    "ka": "მინუს",
    "ne": "माइनस",
    "sw": "hasi",
}
_SIGN = rf"(?<![^\W{UNSPACED}])(?<![\d)%.°-])(?<!\d )[-−–](?=[$€£]?\d)|−"


class Verbaliser:
    def __init__(self, pronunciations: Mapping[str, str], language: str) -> None:
        # A name inside an address must not break it up, but an entry may spell out the address itself.
        dotted = {phrase: said for phrase, said in pronunciations.items() if "." in phrase}
        first, names = _table(dotted), _table(pronunciations)
        self._language = language
        self._english = [*first, *ADDRESSES, *names, *TELEPHONES, *CODES, *ENGLISH, *_ANY_LANGUAGE]
        self._chinese = [*first, *names, *CHINESE, *_ANY_LANGUAGE]
        self._other = [*first, *names, *compiled((_SIGN, _MINUS.get(language, "minus"))), *_ANY_LANGUAGE]

    def chunk(self, written: str, follows: str = "") -> Chunk:
        follows = follows[-_LONGEST_CUE:]
        edits = self._edits(written, follows)
        spoken = apply_edits(written, edits)
        if not any(character.isalnum() for character in spoken):  # a pronunciation emptied it
            return Chunk(written, written.strip(), follows=follows)
        return Chunk(written, spoken, tuple(edits), follows)

    def _readings_for(self, written: str) -> list[Reading]:
        """Chinese and English are often mixed, so between those two a piece goes by what it is mostly in."""
        if self._language not in ("en", "zh") or _KANA.search(written):
            return self._english if self._language == "en" else self._other
        han, latin = len(_HAN.findall(written)), len(_LATIN_WORD.findall(written))
        is_chinese = han > latin if self._language == "en" else han or latin < 3
        return self._chinese if is_chinese else self._english

    def _edits(self, written: str, follows: str) -> list[Edit]:
        """Each reading claims the text that no earlier one has."""
        edits: list[Edit] = []
        for pattern, reading, cue in self._readings_for(written):
            for match in pattern.finditer(written):
                start, end = match.span()
                if cue and not cue.search((follows + written[:start])[-_LONGEST_CUE:]):
                    continue
                if all(end <= edit.start or edit.end <= start for edit in edits):
                    said = match.expand(reading) if isinstance(reading, str) else reading(match)
                    edits.append(Edit(start, end, said))
        return _spaced(written, sorted(edits))


def _spaced(written: str, edits: list[Edit]) -> list[Edit]:
    """Keep new words from running into their neighbours: "3*4" is not "3times4"."""
    spaced: list[Edit] = []
    for start, end, said in edits:
        touching = spaced and spaced[-1].end == start
        previous = spaced[-1].said[-1:] if touching else written[start - 1 : start]
        left, right = _gap(previous, said[:1]), _gap(written[end : end + 1], said[-1:])
        spaced.append(Edit(start, end, left + said + right))
    return spaced


def _gap(neighbour: str, said: str) -> str:
    return " " if neighbour.isalnum() and _SPACED_WORD_CHARACTER.match(said) else ""


def _table(pronunciations: Mapping[str, str]) -> list[Reading]:
    phrases = sorted(pronunciations, key=len, reverse=True)
    pattern = re.compile("|".join(map(_whole_phrase, phrases)), re.IGNORECASE)
    return (
        [Reading(pattern, lambda match: pronunciations[phrases[(match.lastindex or 1) - 1]])]
        if phrases
        else []
    )


def _whole_phrase(phrase: str) -> str:
    opening = f"(?<!{_WORD_CHARACTER})" if re.match(_WORD_CHARACTER, phrase[0]) else ""
    closing = f"(?!{_WORD_CHARACTER})" if re.match(_WORD_CHARACTER, phrase[-1]) else ""
    return f"{opening}({re.escape(phrase)}){closing}"
