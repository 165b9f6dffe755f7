"""How English says what it writes in symbols. Plain numbers stay digits, since voices read those well."""

import re
from collections.abc import Callable, Iterable

from antiphon.speak.text import vocabulary as words

Match = re.Match[str]
Reading = tuple[re.Pattern[str], str | Callable[[Match], str]]
"""A pattern, and either a template or a function for what it is said as."""


def _any_of(names: Iterable[str]) -> str:
    return "|".join(re.escape(name) for name in sorted(names, key=len, reverse=True))


_START = r"(?<![\w.,])"
_NUMBER = r"(?:\d{1,3}(?:,\d{2,3})*,\d{3}(?!\d)|\d+)(?:\.\d+)?"
_TO = r"(?:[-–—]| [-–] | to )"
_MONTH = rf"(?:{'|'.join(words.MONTHS)}|(?:Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)\b\.?)"
_DAY = r"(?:3[01]|[12]\d|0?[1-9])"
_YEAR = r"(?:1[1-9]|20)\d\d"
_INNER_STOP = r"(?:\.(?!\W*\Z))?"  # an abbreviation's full stop, unless it also ends the chunk
_HALF_DAY = rf"(?: ?([apAP])(?:\.[mM]\b{_INNER_STOP}|[mM]\b))"
_SIGN = _any_of(words.CURRENCIES)
_SCALE = r"(?: (?:thousand|million|billion|trillion)|k|K|m|M|bn|B|T)\b"


def _address(match: Match) -> str:
    """A link is said as its site: nobody can take down a path by ear."""
    return re.sub(r"[.@_+-]", lambda mark: f" {words.ADDRESS_MARKS[mark[0]]} ", match[1])


def _ordinal(day: str) -> str:
    number = int(day)
    return f"{number}{'th' if 10 < number < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def _year(year: str) -> str:
    """espeak-ng reads 1984 as "nineteen hundred eighty-four" and 1776 as a quantity."""
    if not "1100" <= year <= "1999":
        return year
    century, rest = year[:2], int(year[2:])
    return f"{century} {'hundred' if rest == 0 else f'oh {rest}' if rest < 10 else rest}"


def _month(month: str) -> str:
    if month.isdigit():
        return words.MONTHS[int(month) - 1]
    return next(name for name in words.MONTHS if name.startswith(month[:3]))


def _date(match: Match) -> str:
    parts = match.groupdict()
    until = f" to {_ordinal(parts['until'])}" if parts.get("until") else ""
    year = f", {_year(parts['year'])}" if parts["year"] else ""
    return f"{_month(parts['month'])} {_ordinal(parts['day'])}{until}{year}"


def _day_first_date(match: Match) -> str:
    article = "" if match.string[: match.start()].lower().endswith("the ") else "the "
    year = f" {_year(match['year'])}" if match["year"] else ""
    return f"{article}{_ordinal(match['day'])} of {_month(match['month'])}{year}"


def _numeric_date(match: Match) -> str:
    month, day = sorted((int(match[1]), int(match[3])))
    if 1 <= month <= 12 and (12 < day <= 31 or day == month):
        return f"{words.MONTHS[month - 1]} {_ordinal(str(day))}, {_year(match[4])}"
    return (
        f"{int(match[1])}, {int(match[3])}, {_year(match[4])}"  # either order is possible: say it as written
    )


def _time(match: Match) -> str:
    hour, minute, half = int(match[1]), int(match[2] or 0), match[3]
    on_the_hour = "" if half else " o'clock" if 1 <= hour <= 12 else " hundred"
    minutes = on_the_hour if minute == 0 else f" oh {minute}" if minute < 10 else f" {minute}"
    return f"{hour}{minutes}{f' {half.upper()}M' if half else ''}"


def _counted(number: str, name: str) -> str:
    singular, _, plural = name.partition("|")
    return f"{number} {singular if number == '1' else plural or singular + 's'}"


def _money(match: Match) -> str:
    major, minor = words.CURRENCIES[match["sign"]]
    amount, upper = (
        f"{match[number]} {words.SCALES.get(match[scale].lower(), match[scale].strip())}"
        if match[scale]
        else match[number]
        for number, scale in (("amount", "scale"), ("upper", "upper_scale"))
    )
    if upper:
        return f"{amount} to {_counted(upper, major)}"
    whole, _, cents = amount.partition(".")
    if not minor or len(cents) != 2:
        return _counted(amount, major)
    parts = [_counted(whole, major)] if whole != "0" or cents == "00" else []
    return " and ".join(parts + ([_counted(str(int(cents)), minor)] if cents != "00" else []))


def _measure(match: Match) -> str:
    lower = f"{match['lower']} to " if match["lower"] else ""
    return lower + _counted(match["amount"], words.UNITS[match["unit"].replace(" ", "")])


def _digits(match: Match) -> str:
    groups = ", ".join(" ".join(group) for group in re.findall(r"\d+", match[0]))
    return f"plus {groups}" if match[0].startswith("+") else groups


def _decade(match: Match) -> str:
    century = f"{match[1]} " if match[1] else ""
    return "2 thousands" if match[0].startswith("2000") else century + words.DECADES[int(match[2])]


def _range(match: Match) -> str:
    lower, upper = (float(number.replace(",", "")) for number in match.groups())
    return f"{match[1]} to {match[2]}" if lower < upper or upper <= 12 else match[0]


_READINGS: tuple[tuple[str, str | Callable[[Match], str]], ...] = (
    (r"<?(?<![\w.+-])([\w.+-]+@[\w-]+(?:\.[\w-]+)+)>?", _address),
    (r"<?\b(?:https?://(?:www\.)?|www\.)([\w-]+(?:\.[\w-]+)*)(?:[:/?#](?:\S*[\w/=])?(?<!:))?>?", _address),
    (r"(?<![\w.-])((?:[\w-]+\.)+(?:com|org|net|edu|gov|io|ai|dev|co\.uk))\b(?:/(?:\S*[\w/=])?)?", _address),
    # Dates.
    (rf"\b(?P<year>{_YEAR})[-/](?P<month>0[1-9]|1[0-2])[-/](?P<day>{_DAY})\b", _date),
    (r"\b(\d\d?)([-/.])(\d\d?)\2(\d{4})\b", _numeric_date),
    (
        rf"\b(?P<month>{_MONTH}) (?P<day>{_DAY})(?:st|nd|rd|th)?(?:[-–](?P<until>{_DAY}))?\b(?![:%]|[.,]\d)(?:,? (?P<year>{_YEAR})\b)?",
        _date,
    ),
    (
        rf"{_START}(?P<day>{_DAY})(?:st|nd|rd|th)? (?:of )?(?P<month>{_MONTH})(?!\w)(?:,? (?P<year>{_YEAR})\b)?",
        _day_first_date,
    ),
    (rf"\b({_MONTH}) ({_YEAR})\b", lambda match: f"{_month(match[1])} {_year(match[2])}"),
    # Telephone numbers, which would be read as hundreds and thousands.
    (r"(?<![\w$-])(?:\+?1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}\b", _digits),
    (r"(?<!\w)\+(?=[\d ()-]{9})\d+(?:[ -]\(?\d+\)?)*\d|(?<![\w.,:-])0\d{2,4}(?: ?\d{3,4}){2}\b", _digits),
    (
        r"(?<![\w$-])\d{3}-(?!\d\d[05]0)\d{4}\b|(?<=[Cc]all )(?:911|999|112)\b|(?<=[Dd]ial )(?:911|999|112)\b",
        _digits,
    ),
    # Times.
    (rf"(?<![\w:.])([01]?\d|2[0-4]):([0-5]\d)(?![\d:]){_HALF_DAY}?", _time),
    (rf"(?<![\w:.])(1[0-2]|0?[1-9])(?:\.([0-5]\d))?{_HALF_DAY}", _time),
    # Amounts.
    (
        rf"(?P<sign>{_SIGN}) ?(?P<amount>{_NUMBER})(?P<scale>{_SCALE})?"
        rf"(?:(?:[-–—]|{_TO}(?P=sign))(?P<upper>{_NUMBER})(?P<upper_scale>{_SCALE})?)?(?: dollars?\b)?",
        _money,
    ),
    (
        rf"{_START}(?:(?P<lower>{_NUMBER}){_TO})?(?P<amount>{_NUMBER}) ?(?P<unit>° [CF]|{_any_of(words.UNITS)})(?![\w²³]|-\w)",
        _measure,
    ),
    (rf"(?<=[\w%])/({_any_of(words.RATES)})\b", lambda match: f"per {words.RATES[match[1]]}"),
    (r"(?<![\w/])\d/\d(?![\w/])", lambda match: words.FRACTIONS.get(match[0], match[0])),
    (r"\b24/7\b", "24 7"),
    # Years, where the words around them show that they are not quantities.
    (r"(?:\b(1[1-9]|20)|['’])(\d)0['’]?s\b", _decade),
    (rf"{_START}({_YEAR}){_TO}({_YEAR})\b", lambda match: f"{_year(match[1])} to {_year(match[2])}"),
    (
        rf"(?i:(?<=\bin )|(?<=\bby )|(?<=\bof )|(?<=\bfrom )|(?<=\byear )|(?<=\bsince )|(?<=\buntil )|(?<=\())"
        rf"{_YEAR}\b(?![.,]\d| (?!was|as|is|has)[a-z]+s\b| people)",
        lambda match: _year(match[0]),
    ),
    (rf"(?<![\w.,:-])({_NUMBER})[-–]({_NUMBER})(?![\d:-]| ?[=apAP]\.?[mM ])", _range),
    (
        r"(?<=\d)[-–](?=\d\d?(?::\d\d| ?[apAP]\.?[mM]\b))|(?:(?<=[apAP][mM])|(?<=m\.)|(?<=:\d\d)) ?[-–] ?(?=\d)",
        "to",
    ),
    # Abbreviations and symbols.
    (r"(?<=[a-z] )\b(?<![A-Z])St\.(?= [A-Z])|\A\s*St\.(?= [A-Z])", "Saint"),
    (rf"\b({_any_of(words.TITLES)})\.(?= [A-Z])", lambda match: words.TITLES[match[1]]),
    (
        rf"(?<![\w.])({_any_of(words.ABBREVIATIONS)})(?=\.){_INNER_STOP}",
        lambda match: words.ABBREVIATIONS[match[1]],
    ),
    (r"\bNo\.(?= ?\d)|(?<!\w)#(?=\d)", "number"),
    (r"(?<![\w)%.])[-−](?=[$€£]?\d)|(?<=\d )[-−](?= \d+ =)|−", "minus"),
    (r"(?<=\d)x(?=\d)|(?<=\d )x(?= \d)", "by"),
    (r"~(?= ?[$€£]?\d)", "about"),
    (r"<(\w+)>", r"\1"),
    (_any_of(words.SYMBOLS), lambda match: words.SYMBOLS[match[0]]),
)
ENGLISH: tuple[Reading, ...] = tuple((re.compile(pattern), said) for pattern, said in _READINGS)
