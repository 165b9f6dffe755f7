"""What counts as markup. The first rule that matches, or that still might, decides."""

import re
from enum import Enum, auto
from typing import NamedTuple

from antiphon.messages import THINK_TAGS
from antiphon.speak.text.chunk import UNSPACED


class Effect(Enum):
    THINK = auto()  # opens a think block
    ITEM = auto()  # numbers a list item
    ROW = auto()  # opens a table row
    CELL = auto()  # applies only inside a table row
    UNESCAPE = auto()  # is an HTML entity
    REREAD = auto()  # what it becomes may hold more markup


class Rule(NamedTuple):
    whole: re.Pattern[str]
    partial: re.Pattern[str]
    """Matches every beginning of `whole`. Its bounds limit how long an unclosed marker holds speech back."""
    becomes: str
    effect: Effect | None


def _rule(whole: str, partial: str, becomes: str = "", effect: Effect | None = None) -> Rule:
    return Rule(re.compile(whole, re.IGNORECASE), re.compile(partial, re.IGNORECASE), becomes, effect)


_BLOCK_TAGS = "br|p|div|li|ul|ol|h[1-6]|hr|tr|table|blockquote|pre"
_ATTRIBUTES = r"""(?: +[\w:-]+=(?:"[^"\n]*"|'[^'\n]*'|[^\s>"']+))* */?>"""
_TAG_SO_FAR = r"<(?:/?(?:[a-z][\w-]{0,20}(?:/| /?| [\w:-]{1,20}(?:=[^>\n]{0,300})?)?)?)"
_LINK_TARGET = r"""\((?:[^\s()]|\([^\s()]*\))*(?: "[^"\n]*")?\)"""
_LINK_TARGET_SO_FAR = r"""\](?:\(\S{0,500}(?: (?:"[^"\n]{0,80}"?)?)?)?"""
_EMOJI = r"\U0001f000-\U0001faff\u2600-\u27bf\u2b00-\u2bff\u231a-\u23ff\u25a0-\u25ff\u203c\u2049\u2139"
_EMOJI_RUN = rf"[{_EMOJI}\ufe0f\u20e3][{_EMOJI}\ufe0f\u200d\U000e0020-\U000e007f]{{0,40}}+"
_INVISIBLE = r"[\x00-\x08\x0e-\x1f\xad\u200b\ud800-\udfff\ufeff\ufffd]"
_LINE = r"(?<=\n)"
_LETTER = r"[^\W_]"

# Stage directions are told from emphasis by their verb: "*sighs*" is dropped and "*never*" is kept.
_SOUNDS = (
    "(?:sigh|laugh|chuckl|giggl|cough|gasp|groan|sniff|sniffl|yawn|paus|whisper|smil|grin|wink|nod|shrug)"
    "(?:e?s|ing)|laughter|(?:long )?pause|sigh|clears (?:\\w+ )?throat|(?:takes a )?deep breath"
)
_GESTURES = (
    "adjusts|blinks|blushes|bows|claps|cries|exhales|frowns|gulps|hugs|hums|inhales|leans|mutters|ponders|"
    "scratches|shakes|smirks|snorts|sobs|thinks|waves|(?:rolls|raises) (?:\\w+ )?eye\\w+|"
    "looks (?:around|up|at)"
)
_DIRECTION = rf"(?:[a-z]+ly )?(?:{_SOUNDS}|{_GESTURES})\b[a-z ,']{{0,32}}"
_FEW_WORDS = r"(?:[a-z]{1,12}(?: [a-z]{0,12}){0,2})?"

RULES = (
    # A terminal's colour codes and titles.
    _rule(r"\x1b\[[0-?]*[ -/]*[@-~]", r"\x1b(?:\[[0-?]{0,40}[ -/]{0,4})?"),
    _rule(r"\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)", r"\x1b\][^\x07\x1b\n]{0,300}\x1b?"),
    _rule(r"\x1b\([0-~]", r"\x1b\("),
    # At the start of a line: indentation, fences, rules, headings, quotes, bullets, numbers, table rows.
    _rule(rf"{_LINE}[^\S\n]", rf"{_LINE}[^\S\n]"),
    _rule(
        rf"{_LINE}(?:```+|~~~+) ?[\w+#-]*\r?(?=\n)",
        rf"{_LINE}(?:[`~]{{1,2}}|[`~]{{3,8}} ?[\w+#-]{{0,20}}\r?)",
    ),
    _rule(rf"{_LINE}[-*_=|:+][-*_=|:+ \r]*(?=\n)", rf"{_LINE}[-*_=|:+][-*_=|:+ \r]{{0,300}}"),
    _rule(
        rf"{_LINE}(?:#{{1,6}}|>+|[-*+•–]|\[[ x]\])[ \t]", rf"{_LINE}(?:#{{1,6}}|>{{1,6}}|[-*+•–]|\[[ x]?\]?)"
    ),
    _rule(rf"{_LINE}(\d\d?)[.)] +(?=\S)", rf"{_LINE}\d\d?(?:[.)] {{0,4}})?", effect=Effect.ITEM),
    _rule(rf"{_LINE}(\d\d?)[.、．）](?=[{UNSPACED}])", rf"{_LINE}\d\d?[.、．）]", effect=Effect.ITEM),
    _rule(rf"{_LINE}\|", rf"{_LINE}\|", effect=Effect.ROW),
    _rule(r" *\|[ |\r]*(?=\n)", r" {1,80}(?:\|[ |\r]{0,80})?|\|[ |\r]{0,80}", effect=Effect.CELL),
    _rule(r" *\|[ |]*(?=[^ |])", r"\|", ", ", Effect.CELL),
    # Tags. One with bare words in it ("a<b and c>d") or a capital ("<Enter>") is prose.
    _rule(rf"<(?:{THINK_TAGS})>", _TAG_SO_FAR, effect=Effect.THINK),
    _rule(rf"</?(?:{_BLOCK_TAGS}){_ATTRIBUTES}", _TAG_SO_FAR, "\n"),
    _rule(r"</t[dh]>", _TAG_SO_FAR, " "),
    _rule(rf"</?(?-i:[a-z][\w-]*|[A-Z]|EM|STRONG){_ATTRIBUTES}", _TAG_SO_FAR),
    _rule(r"<\|\w+\|>|<!--.*?-->", r"<(?:\|\w{0,30}\|?|!-?|!--.{0,120})"),
    _rule(r"&#?\w+;", r"&#?\w{0,8}", r"\g<0>", Effect.UNESCAPE),
    # Stage directions.
    _rule(rf"(?<!\w)([*_]){_DIRECTION}\.?\1", rf"(?<!\w)[*_](?:{_FEW_WORDS}|{_DIRECTION}\.?)"),
    _rule(rf"[(\[](?:{_SOUNDS})(?: [a-z]+ly)?[)\]]", rf"[(\[]{_FEW_WORDS}"),
    _rule(r"[（(](?:[微苦大]?笑|叹气|停顿|咳嗽)[）)]", r"[（(](?:[微苦大叹停咳]?[笑气顿嗽]?)"),
    # Links and images. The second rule serves a label that was too long to wait for.
    _rule(
        rf"(?:(?<!\S)!)?\[([^\]\n]*)\]{_LINK_TARGET}",
        rf"(?<!\S)!|(?:(?<!\S)!)?\[[^\]\n]{{0,48}}(?:{_LINK_TARGET_SO_FAR})?",
        r"\1",
        Effect.REREAD,
    ),
    _rule(rf"\]{_LINK_TARGET}", _LINK_TARGET_SO_FAR),
    # Emphasis, but first what only looks like it: "3 * 4", "3*4", "2**8", snake_case.
    _rule(r"(?<= )(?:\*(?= )|\*\*(?= \d))", r"(?<= )\*(?:\* ?)?", r"\g<0>"),
    _rule(r"(?<=[\d)])\*\*?(?=[\d(])", r"(?<=[\d)])\*\*?", r"\g<0>"),
    _rule(rf"(?<={_LETTER})(?:(?a:\*(?=\w))|_+(?={_LETTER}))", rf"(?<={_LETTER})(?:\*|_{{1,3}})", r"\g<0>"),
    _rule(r"\*+(?=[^*])|\*{4}|_+|`|~~", r"\*{1,3}|[_`~]"),
    _rule(r"\\([*_#$%&.`-])|\\[()\[\]]", r"\\", r"\1"),
    # Emoji take the space before them along, and leave one only where two words would otherwise join.
    _rule(rf"(?:(?<=\w) )?{_EMOJI_RUN}(?=\w)", rf"(?<=\w) |(?:(?<=\w) )?{_EMOJI_RUN}", " "),
    _rule(rf"(?:(?<=\w) )?{_EMOJI_RUN}", _EMOJI_RUN),
    _rule(_INVISIBLE, _INVISIBLE),
)
