"""Writing systems in which a character, not a space, marks off a word."""

import re

KANA_AND_HAN = "\u3040-\u30ff\u3400-\u9fff"  # ranges, for a regular expression's character class

_UNSPACED = rf"[{KANA_AND_HAN}，。！？、；：]"
_NEEDLESS_SPACE = re.compile(rf"(?<={_UNSPACED}) +(?={_UNSPACED})")


def joined(*parts: str) -> str:
    """`parts` as one text, with spaces between them where their script has any."""
    return _NEEDLESS_SPACE.sub("", " ".join(filter(None, parts)))
