"""English readings of what is not a quantity or a word: codes, spellings, Roman numerals and day ranges."""

import re

from antiphon.speak.text import sayings as say
from antiphon.speak.text import vocabulary as words
from antiphon.speak.text.readings import any_of, compiled, cued

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_DAY = rf"(?i:{'|'.join(_DAYS)}|mon|tues?|weds?|thu(?:rs?)?|fri|sat|sun)"
_MONTH = rf"(?:{'|'.join(words.MONTHS)}|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)"
_THROUGH = r"\.?(?: ?[-–—~] ?| (?:to|through|thru) )"
_LAST_STOP = r"\b(?:\.(?= [a-z\d]|,))?"

_NOT_AN_AMOUNT = rf"\b(?![.,]\d| ?(?:{any_of(words.UNITS)})(?!\w)| (?:dollars|euros|pounds|people)\b)"
_BARE = r"(?<![\w.,$€£¥₹-])"
_LINK = r"(?: is| was| will be| reads)?:? ?#?"
_KINDS = "order|account|ticket|booking|invoice|parcel|case|policy|claim|tracking|confirmation|reference"
_CODE_CUE = (
    r"(?i)\b(?:code|zip|postcode|passcode|pin|otp|id|extension|ext\.?|reference|ending (?:in|with)|"
    rf"(?:{_KINDS}|phone|member(?:ship)?|serial|card|flight|your|my|our) (?:number|no\.?)){_LINK}"
)

_ROMAN = r"\b(?=[IVXL])(?:XL|L?X{0,3})(?:IX|IV|V?I{0,3})\b(?<=[IVXL])(?!['’][mdlv]|-\w)"
_COUNTED = (
    "War|Chapter|Part|Act|Scene|Volume|Book|Section|Phase|Stage|Type|Class|Level|Episode|Bowl|Title|Article|"
    "Grade|Tier|Round|Division"
)
_RULERS = (
    "Henry|Edward|George|Charles|Louis|Elizabeth|Mary|James|William|Richard|Philip|Felipe|Frederick|Wilhelm|"
    "Napoleon|Peter|Catherine|Ivan|Nicholas|Alexander|John|Paul|Benedict|Pius|Leo|Gregory|Ramesses|Cleopatra"
)
_SMALL = (
    "one|first two|second three|third four|fourth five|fifth six|sixth seven|seventh eight|eighth nine|ninth "
    "ten|tenth eleven|eleventh twelve|twelfth"
)


def _value(numeral: str) -> int:
    values = [{"I": 1, "V": 5, "X": 10, "L": 50}[letter] for letter in numeral]
    return sum(-one if one < after else one for one, after in zip(values, [*values[1:], 0], strict=True))


def _cardinal(match: re.Match[str]) -> str:
    names, number = _SMALL.split(), _value(match[0])
    return names[number - 1].partition("|")[0] if number <= len(names) else str(number)


def _regnal(match: re.Match[str]) -> str:
    names, number = _SMALL.split(), _value(match[0])
    return f"the {names[number - 1].partition('|')[2] if number <= len(names) else say.ordinal(str(number))}"


def _range_of(names: tuple[str, ...], match: re.Match[str]) -> str:
    ends = (next(name for name in names if name.startswith(end[:3].title())) for end in match.groups())
    return " to ".join(ends)


def _spelled(match: re.Match[str]) -> str:
    """The commas keep "A" from being read as the article."""
    parts = re.findall(r"[A-Za-z]|\d+", match[0])
    return ", ".join(say.in_groups(part) if part.isdigit() else part.upper() for part in parts)


CODES = (
    *compiled(
        (rf"\b({_DAY}){_THROUGH}({_DAY}){_LAST_STOP}", lambda match: _range_of(_DAYS, match)),
        (rf"\b({_MONTH}){_THROUGH}({_MONTH}){_LAST_STOP}(?! \d)", lambda m: _range_of(words.MONTHS, m)),
        (r"(?<![\w-])[A-Za-z](?:-[A-Za-z\d]){2,}(?![\w-])", _spelled),
        (r"(?<![\w-])(?!USD|EUR|GBP)[A-Z]{1,4}-?\d{4,}(?:-[A-Z\d]+|[A-Z]{1,2})*(?![\w-]|\.\d)", _spelled),
    ),
    cued(_CODE_CUE, rf"{_BARE}\d{{3,}}(?:[ -]\d{{2,}})*{_NOT_AN_AMOUNT}", say.digits),
    cued(rf"(?i)\b(?:{_KINDS}){_LINK}", rf"{_BARE}\d{{5,}}(?<!000){_NOT_AN_AMOUNT}", say.digits),
    # Nobody writes an amount this long without commas, unless it is round.
    *compiled((rf"{_BARE}\d{{7,}}(?<!000){_NOT_AN_AMOUNT}", say.digits)),
    cued(rf"\b(?:{_COUNTED}) ", _ROMAN, _cardinal),
    cued(
        rf"\b(?:{_RULERS}) ",
        rf"(?!I (?!was|of|ruled|reigned|and|died)[a-z]){_ROMAN}(?!\. [A-Z][a-z]+ [a-z])",
        _regnal,
    ),
    cued(r"\b(?!The|An?\b|Your|Size)[A-Z][a-z]+ ", rf"(?=[IVX]{{2}}){_ROMAN}", _cardinal),
)
