"""How English says what it writes in symbols. Plain numbers stay digits, since voices read those well."""

from antiphon.speak.text import sayings as say
from antiphon.speak.text import vocabulary as words
from antiphon.speak.text.readings import any_of, compiled


def _after(*phrases: str) -> str:
    return "(?i:" + "|".join(rf"(?<=\b{phrase} )" for phrase in phrases) + ")"


_START = r"(?<![\w.,])"
_NUMBER = r"(?:\d{1,3}(?:,\d{2,3})*,\d{3}(?!\d)|\d+)(?:\.\d+)?"
_TO = r"(?:[-–—]| [-–] | to )"
_MONTH = rf"(?:{'|'.join(words.MONTHS)}|(?:Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)\b\.?)"
_DAY = r"(?:3[01]|[12]\d|0?[1-9])"
_YEAR = r"(?:1[1-9]|20)\d\d"
_NTH = rf"(?P<day>{_DAY})(?:st|nd|rd|th)?"
_AND_YEAR = rf"(?:,? (?P<year>{_YEAR})\b)?"
_INNER_STOP = r"(?:\.(?!\W*\Z))?"  # an abbreviation's full stop, unless it also ends the chunk
_HALF_DAY = rf"(?: ?([apAP])(?:\.[mM]\b{_INNER_STOP}|[mM]\b))"
_SIGN = any_of(words.CURRENCIES)
_UNIT = rf"° [CF]|{any_of(words.UNITS)}"
_SCALE = r"(?: (?:thousand|million|billion|trillion)|k|K|m|M|bn|B|T)\b"


ADDRESSES = compiled(
    (r"<?(?<![\w.+-])([\w.+-]+@[\w-]+(?:\.[\w-]+)+)>?", say.address),
    (r"<?\b(?:https?://(?:www\.)?|www\.)([\w-]+(?:\.[\w-]+)*)(?:[:/?#]\S*[\w/=]|/)?>?", say.address),
    (r"(?<![\w.-])((?:[\w-]+\.)+(?:com|org|net|edu|gov|io|ai|dev|co\.uk))\b(?:/\S*[\w/=]|/)?", say.address),
)
# Telephone numbers, which would be read as hundreds and thousands.
TELEPHONES = compiled(
    (r"(?<![\w$-])(?:\+?1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}\b", say.digits),
    (r"(?<!\w)\+(?=[\d ()-]{9})\d+(?:[ -]\(?\d+\)?)*\d|(?<![\w.,:-])0\d{2,4}(?: ?\d{3,4}){2}\b", say.digits),
    (r"(?<![\w$-])\d{3}-(?!\d\d[05]0)\d{4}\b", say.digits),
    (_after("call", "dial") + r"\d{3,}\b(?![.,]\d)", say.digits),
)
# Earlier readings claim their text first.
ENGLISH = compiled(
    # Dates.
    (rf"\b(?P<year>{_YEAR})[-/](?P<month>0[1-9]|1[0-2])[-/](?P<day>{_DAY})\b", say.date),
    (r"\b(\d\d?)([-/.])(\d\d?)\2(\d{4})\b", say.numeric_date),
    (rf"\b(?P<month>{_MONTH}) {_NTH}(?:[-–](?P<until>{_DAY}))?\b(?!%|[.,:]\d){_AND_YEAR}", say.date),
    (rf"{_START}{_NTH} (?:of )?(?P<month>{_MONTH})(?!\w){_AND_YEAR}", say.day_first_date),
    (rf"\b({_MONTH}) ({_YEAR})\b", say.month_and_year),
    # Times.
    (rf"(?<![\w:.])([01]?\d|2[0-4]):([0-5]\d)(?!:?\d){_HALF_DAY}?", say.time),
    (rf"(?<![\w:.])(1[0-2]|0?[1-9])(?:\.([0-5]\d))?{_HALF_DAY}", say.time),
    (r"(?:(?<=[\d ][apAP][mM])|(?<=\.m\.)|(?<=:\d\d)) ?[-–] ?(?=\d)", "to"),
    (r"(?<=\d)[-–](?=\d\d?(?::\d\d| ?[apAP]\.?[mM]\b))", "to"),
    # Amounts.
    (
        rf"(?P<sign>{_SIGN}) ?(?P<amount>{_NUMBER})(?P<scale>{_SCALE})?"
        rf"(?:(?:[-–—]|{_TO}(?P=sign))(?P<upper>{_NUMBER})(?P<upper_scale>{_SCALE})?)?(?: dollars?\b)?",
        say.money,
    ),
    (rf"{_START}(?:(?P<lower>{_NUMBER}){_TO})?(?P<amount>{_NUMBER}) ?(?P<unit>{_UNIT})(?!-?\w)", say.measure),
    (rf"(?<=[\w%])/({any_of(words.RATES)})\b(?<![a-z]/s)", lambda match: f"per {words.RATES[match[1]]}"),
    (r"\b(\d)['′] ?(\d\d?)[\"″]", r"\1 foot \2"),
    (r"(?<![\w/])\d/\d(?![\w/])", lambda match: words.FRACTIONS.get(match[0], match[0])),
    (r"\b24/7\b", "24 7"),
    # Years, where the words around them show that they are not quantities.
    (r"(?:\b(1[1-9]|20)|['’])(\d)0['’]?s\b", say.decade),
    (rf"{_START}{_YEAR}{_TO}{_YEAR}\b", say.years),
    (
        _after("in", "from", "since", "until", "year", "year was")
        + r"1\d{3}\b(?![.,]\d| (?!was|as|is|has)[a-z]+s\b| people)",
        say.years,
    ),
    # Ranges and ratios.
    (rf"(?<![\w.,:-])({_NUMBER})[-–]({_NUMBER})(?![:-]?\d| ?=)", say.number_range),
    (r"(?<![\w:])(\d+):(\d)(?!:?\d)", r"\1 to \2"),
    # Abbreviations. An initial loses its full stop, at which a voice would end the sentence.
    (rf"\b(\d+ (?:[A-Z]\w+ ){{1,2}})(St|Dr)\b{_INNER_STOP}", lambda m: m[1] + words.STREETS[m[2]]),
    (rf"\b({any_of(words.TITLES)})\.(?= [A-Z])", lambda match: words.TITLES[match[1]]),
    (rf"(?<![\w.])({any_of(words.ABBREVIATIONS)})(?=\.){_INNER_STOP}", lambda m: words.ABBREVIATIONS[m[1]]),
    (r"(?<![\w.])([B-Z])\.(?= [A-Z])", r"\1"),
    # Symbols.
    (r"\bNo\.(?= ?\d)|(?<!\w)#(?=\d)", "number"),
    (r"(?<![\w)%.])-(?=[$€£]?\d)|(?<=\d)-(?=\d+ ?=)|(?<=\d )-(?= \d+ (?:=|is|equals))|−", "minus"),
    (r"(?<=\d)(?<!\b0)x(?=\d)", "by"),
    (r"(?<=\d )x(?= \d)", "times"),
    (r"~(?= ?[$€£]?\d)", "about"),
    (r"(?:(?<=[:.!?] )|(?<=\A ))\* ", ""),  # a bullet in the middle of a line
    (r"<(\w+)>", r"\1"),
    (any_of(words.SYMBOLS), lambda match: words.SYMBOLS[match[0]]),
)
