"""How good a place to cut is, judged from the text on either side with as little look-ahead as is safe."""

import re
from enum import IntEnum

from antiphon.speak.text.chunk import UNSPACED
from antiphon.speak.text.vocabulary import CURRENCIES, MONTHS, TITLES


class Break(IntEnum):
    NONE = 0
    LAST_RESORT = 1  # after an article or a number, or between letters of a script without spaces
    WORD = 2
    JOINT = 3  # before a conjunction, preposition or relative word
    CLAUSE = 4
    SENTENCE = 5


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# "of" is not among them: it clings to the noun before it.
_JOINTS = _words(
    "and but or nor so because although though while whereas unless until if when whenever where whether "
    "since which who whom whose that about above across after against among around as at before behind below "
    "between by during for from in including inside into near on onto through to toward towards under using "
    "via with within without"
)
_DANGLING = _JOINTS | _words("a an the my your his her its our their every each very such no not of per")
_DANGLING |= _words("i i'm i'll i've i'd we we're they they're he she you're")
_FOREIGN_ARTICLES = _words(
    "le la les un une des du el los las una der die das den dem ein eine il lo gli o os um uma het een de"
)
_NEVER_FINAL = (TITLES.keys() - {"St"}) | _words(
    "mr mrs dr MR MRS DR Mx Rep Hon vs cf e.g E.g i.e I.e approx Sra Mme Mlle z.B bzw ca"
)
# Initials and these abbreviations end a sentence only when a word that usually opens one follows.
_SOMETIMES_FINAL = re.compile(
    r"(?:[^\W\d]\.)+[^\W\d]|[A-ZÀ-ÞА-Я]|(?i:etc|inc|ltd|co|corp|jr|sr|st|ave|blvd|rd|dept|ph\.d|al|ft|oz|lbs?)"
)
_OPENERS = _words(
    "A An The I It He She We You They This That These Those There Here Then But And So If When What Why How "
    "Who Where Which Is Are Do Does Did Can Could Would Shall Should Please Let In On At For My Your Our "
    "However See Thanks Thank"
)
_SHORT_MONTHS = {month[:3].lower() for month in MONTHS} | {"sept"}
_SHORT_DAYS = _words("Mon Tue Tues Wed Thu Thur Thurs Fri Sat Sun")
_BEFORE_A_NUMBER = _SHORT_MONTHS | _words("no nr fig vol ch p pp ext")
_DOTTED_ORDINALS = _words("de da no nb fi cs sk pl hu tr hr sl et lv is")  # languages that write "3. Mai"

# Chinese has no spaces to cut at, but a phrase can start at one of these, or end at a particle.
_CHINESE_JOINTS = _words(
    "但是 可是 不过 而且 并且 因为 所以 因此 如果 虽然 然后 或者 以及 同时 另外 否则 以便 为了"
)
_CHINESE_PHRASE_END = re.compile(r"(?:[吗呢吧]|的话|的时候|之后|以后|之前|的)\Z")

_OPENING_MARKS = "\"'“‘([「『（《【"
_CLOSING_MARKS = "\"'”’»)]」』）》】"
_MARKS = dict.fromkeys(".?!。？！؟।॥۔", Break.SENTENCE) | dict.fromkeys(",;:…—–，、；：،؛", Break.CLAUSE)
_NEEDS_NO_SPACE = "—。？！，、；："
_NEEDS_NO_LOOK_AHEAD = ",;?!؟،؛।" + _NEEDS_NO_SPACE

_ADDRESS = re.compile(r"://|www\.|\.[a-z]{2,}/")
_NEXT_WORD = re.compile(r" [\"“(]?([^\W\d]{0,12})(.?)", re.DOTALL)
_UNSPACED_PAIR = re.compile(rf"[{UNSPACED}](?=\w)[{UNSPACED}]")
_UNSPACED = re.compile(f"[{UNSPACED}]")
_LIST_NUMBER = re.compile(r"(?:\A\s*|: )\d\d?\.\Z")
_DAY_OR_MONTH = re.compile(rf"(?:\d\d?[-–])?\d\d?(?:st|nd|rd|th)?|{'|'.join(MONTHS)}")
_PART_OF_AN_AMOUNT = re.compile(
    rf".*\d.*|thousand|[mb]illion|trillion|[-–+*/=x×]|{'|'.join(map(re.escape, [*MONTHS, *CURRENCIES]))}"
)


def judge(before: str, after: str, language: str, quoted: bool) -> Break | None:
    """The break between `before` and `after`, or None if more text is needed to tell."""
    if after.startswith("\n"):
        return Break.SENTENCE
    if before[-1].isspace():
        return Break.NONE
    word = before.rsplit(maxsplit=1)[-1].lstrip(_OPENING_MARKS)
    if word.rstrip(_CLOSING_MARKS)[-1:] in _MARKS:
        if after.startswith(" ") and _LIST_NUMBER.search(before):
            return Break.LAST_RESORT
        return _after_mark(word.rstrip(_CLOSING_MARKS), after, language, quoted)
    if not after:
        return None
    if after[0] == " ":
        return _between_words(word, after, language)
    return _between_characters(before, after) if _UNSPACED_PAIR.match(before[-1] + after[0]) else Break.NONE


def _between_characters(before: str, after: str) -> Break | None:
    if len(after) == 1 and any(joint.startswith(after) for joint in _CHINESE_JOINTS):
        return None
    if after[:2] in _CHINESE_JOINTS:
        return Break.JOINT
    ends_a_phrase = _CHINESE_PHRASE_END.search(before[-3:]) and after[0] not in "的话时确士"
    return Break.WORD if ends_a_phrase else Break.LAST_RESORT


def _after_mark(word: str, after: str, language: str, quoted: bool) -> Break | None:
    stem, mark = word[:-1], word[-1]
    may_be_a_date = mark == "," and _DAY_OR_MONTH.fullmatch(stem)
    if not after:
        # "1," may become "1,000", an address goes on after "?", and a closing quote belongs to this piece.
        may_be_a_number = mark in ",—：" and stem[-1:].isdigit()
        may_be_doubled = mark == "—" and _UNSPACED.match(stem[-1:])
        may_go_on = (
            may_be_a_number or may_be_doubled or may_be_a_date or quoted or not stem or _ADDRESS.search(stem)
        )
        return _MARKS[mark] if mark in _NEEDS_NO_LOOK_AHEAD and not may_go_on else None
    if after[0] != " ":
        in_a_number = after[0].isdigit() and (mark == "—" or (mark == "：" and stem[-1:].isdigit()))
        goes_on = after[0] in _CLOSING_MARKS or after[0] in _MARKS or in_a_number
        # Chinese that is typed with Western punctuation still has no spaces.
        is_unspaced = _UNSPACED.match(after) and not (mark == "." and stem[-1:].isdigit())
        return _MARKS[mark] if (mark in _NEEDS_NO_SPACE or is_unspaced) and not goes_on else Break.NONE
    if word.endswith(".."):
        return Break.CLAUSE
    if mark == ".":
        return _after_full_stop(stem, after, language)
    if may_be_a_date:
        return _unless_digits_follow(4, after, Break.CLAUSE)
    if mark == "–" and not stem and after[1:4] in _SHORT_DAYS:
        return Break.LAST_RESORT
    if mark == "–" and not stem and len(after) < 4 and any(day.startswith(after[1:]) for day in _SHORT_DAYS):
        return None
    return _unless_digits_follow(1, after, Break.CLAUSE) if mark == "–" else _MARKS[mark]


def _after_full_stop(stem: str, after: str, language: str) -> Break | None:
    if stem in _NEVER_FINAL or (language in _DOTTED_ORDINALS and stem.isdigit() and len(stem) <= 2):
        return Break.LAST_RESORT
    if stem in _SHORT_DAYS:  # "Tues. – Sat. only"
        following = after[1:2]
        return None if not following else Break.SENTENCE if following.isupper() else Break.LAST_RESORT
    if stem.lower() in _BEFORE_A_NUMBER and stem != "P":
        return _unless_digits_follow(1, after, Break.SENTENCE)
    if not _SOMETIMES_FINAL.fullmatch(stem.lstrip("0123456789:")):
        return Break.SENTENCE
    following, ending = _next_word(after)
    if not ending:
        return None
    return Break.SENTENCE if following in _OPENERS and ending != "." else Break.LAST_RESORT


def _between_words(word: str, after: str, language: str) -> Break | None:
    is_amount = _PART_OF_AN_AMOUNT.fullmatch(_UNSPACED.split(word)[-1])
    if language != "en" or _UNSPACED.match(word[-1:]):
        return Break.LAST_RESORT if is_amount or word.lower() in _FOREIGN_ARTICLES else Break.WORD
    if word.lower() in _DANGLING:
        return Break.LAST_RESORT
    following, ending = _next_word(after)
    if not ending and any(joint.startswith(following) for joint in _JOINTS):
        return None
    # A joint needs words after it: "what it is for." has none.
    is_joint = following in _JOINTS and ending == " "
    if is_amount and (not is_joint or following in ("to", "and", "through")):
        return Break.LAST_RESORT  # what follows is usually its unit, its month or the rest of its range
    return Break.JOINT if is_joint else Break.WORD


def _unless_digits_follow(count: int, after: str, otherwise: Break) -> Break | None:
    following = after[1 : 1 + count]
    if following and not following.isdigit():
        return otherwise
    return Break.LAST_RESORT if len(following) == count else None


def _next_word(after: str) -> tuple[str, str]:
    """The letters after the space, and the character that ends them, if it has arrived."""
    match = _NEXT_WORD.match(after)
    assert match
    return match[1], match[2]
