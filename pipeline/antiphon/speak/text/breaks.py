"""How good a place to cut is, judged from the text on either side with as little look-ahead as is safe."""

import re
from enum import IntEnum

from antiphon.speak.text.chunk import UNSPACED


class Break(IntEnum):
    NONE = 0
    LETTER = 1  # inside a run of a script without spaces
    WORD = 2
    JOINT = 3  # before a conjunction, preposition or relative word
    CLAUSE = 4
    SENTENCE = 5


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_JOINTS = _words(
    "and but or nor so because although though while whereas unless until if when whenever where whether "
    "since which who whom whose that about above across after against among around as at before behind below "
    "between by during for from in including inside into near of on onto through to toward towards under "
    "using via with within without"
)
_DETERMINERS = _words("a an the my your his her its our their every each very such no not per")
_FOREIGN_ARTICLES = _words(
    "le la les un une des du el los las una der die das den dem ein eine il lo gli o os um uma het een de"
)
_TITLES = _words(
    "mr mrs ms mx dr prof rev hon gen sen rep gov capt lt col sgt mt vs cf e.g i.e approx sr sra mme mlle m z.b bzw ca"
) - {"m"}
# These end a sentence only when a word that usually opens one follows.
_ABBREVIATION = re.compile(
    r"(?:[^\W\d]\.)+[^\W\d]|[A-Z]|(?i:etc|inc|ltd|co|corp|jr|st|ave|blvd|rd|dept|ph\.d|al|ft|oz|lbs?)"
)
_OPENERS = _words(
    "A An The I It He She We You They This That These Those There Here Then But And So If When What Why How Who "
    "Where Which Is Are Do Does Did Can Could Would Will Shall Should Please Let In On At For My Your Our However"
)
_BEFORE_A_NUMBER = _words("no nr fig vol ch p pp ext jan feb mar apr jun jul aug sep sept oct nov dec")
_DOTTED_ORDINALS = _words("de da no nb fi cs sk pl hu tr hr sl et lv is")  # languages that write "3. Oktober"

_CLOSERS = "\"'”’»)]」』）"
_MARKS = {
    **dict.fromkeys(".?!…。？！؟।॥۔", Break.SENTENCE),
    **dict.fromkeys(",;:—–，、；：،؛", Break.CLAUSE),
}
_NEEDS_NO_SPACE = "—。？！，、；："
_NEEDS_NO_LOOK_AHEAD = ",;?!؟،؛।" + _NEEDS_NO_SPACE
_ADDRESS = re.compile(r"://|www\.|\.[a-z]{2,}/")
_NEXT_WORD = re.compile(r"\s*[\"“(]?([^\W\d]{0,12})(.?)", re.DOTALL)
_UNSPACED_PAIR = re.compile(rf"[{UNSPACED}](?=\w)[{UNSPACED}]")
_NUMERIC = re.compile(r"[\d$€£¥₹]")
_GOES_WITH_A_NUMBER = re.compile(
    r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*|thousand|[mbtr]+illion|[-–+*/=x×]",
    re.IGNORECASE,
)


def judge(before: str, after: str, language: str, quoted: bool) -> Break | None:
    """The break between `before` and `after`, or None if more text is needed to tell."""
    if after.startswith("\n"):
        return Break.SENTENCE
    if before.endswith(" "):
        return Break.NONE
    word = before.rpartition(" ")[2]
    bare = word.rstrip(_CLOSERS)
    if bare[-1:] in _MARKS:
        return _after_mark(bare, after, language, quoted)
    if not after:
        return None
    if after[0] == " ":
        return _between_words(word, after, language)
    return Break.LETTER if _UNSPACED_PAIR.match(before[-1] + after[0]) else Break.NONE


def _after_mark(word: str, after: str, language: str, quoted: bool) -> Break | None:
    stem, mark = word[:-1], word[-1]
    follows_digit = stem[-1:].isdigit()
    if not after:
        # "1," may become "1,000", "page?" in an address goes on, and a closing quote belongs to this chunk.
        goes_on = quoted or not stem or _ADDRESS.search(stem) or (follows_digit and mark in ",—")
        return _MARKS[mark] if mark in _NEEDS_NO_LOOK_AHEAD and not goes_on else None
    if after[0] != " ":
        goes_on = after[0] in _CLOSERS or after[0] in _MARKS or (mark == "—" and after[0].isdigit())
        return _MARKS[mark] if mark in _NEEDS_NO_SPACE and not goes_on else Break.NONE
    if mark == "…" or word.endswith(".."):
        return Break.CLAUSE
    if mark == ".":
        return _after_full_stop(stem.lstrip("\"'“‘(["), after, language)
    if (follows_digit and mark == ",") or mark == "–":  # "March 3, 2024", "5 – 10"
        return _unless_a_number_follows(after, Break.CLAUSE)
    return _MARKS[mark]


def _after_full_stop(stem: str, after: str, language: str) -> Break | None:
    if stem.lower() in _TITLES and stem not in ("ms", "MS", "CA", "rep", "gen"):
        return Break.NONE
    if stem.lower() in _BEFORE_A_NUMBER and not stem == "P":
        return _unless_a_number_follows(after, Break.SENTENCE)
    if stem.isdigit() and len(stem) <= 2 and language in _DOTTED_ORDINALS:
        return Break.NONE
    if _ABBREVIATION.fullmatch(stem.lstrip("0123456789:")):
        if (following := _next_word(after)) is None:
            return None
        is_initial = after.startswith(f" {following}.")
        return Break.SENTENCE if following in _OPENERS and not is_initial else Break.NONE
    return Break.SENTENCE


def _between_words(word: str, after: str, language: str) -> Break | None:
    word = word.lower().lstrip("\"'“‘([")
    dangling = word in _DETERMINERS or word in _JOINTS if language == "en" else word in _FOREIGN_ARTICLES
    if dangling:
        return Break.NONE
    if (following := _next_word(after)) is None:
        return None
    is_joint = language == "en" and following in _JOINTS and after.startswith(f" {following} ")
    if _NUMERIC.search(word) or _GOES_WITH_A_NUMBER.fullmatch(word):
        # What follows a number is usually its unit, its month or the rest of its range.
        return Break.JOINT if is_joint and following not in ("to", "of", "and", "through") else Break.NONE
    if is_joint:
        return Break.WORD if following == "of" else Break.JOINT  # "of" clings to the noun before it
    return Break.WORD


def _unless_a_number_follows(after: str, otherwise: Break) -> Break | None:
    if len(after) < 2:
        return None
    return Break.NONE if _NUMERIC.match(after[1]) else otherwise


def _next_word(after: str) -> str | None:
    """The letters that `after` starts with, or None while they may be unfinished."""
    match = _NEXT_WORD.match(after)
    return match[1] if match and (match[2] or "\n" in after) else None
