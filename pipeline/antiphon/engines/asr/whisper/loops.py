"""Spots a decoder that goes round in circles, as Whisper's does when its window is short."""

import re

_REPEATED_WHOLE = re.compile(r"(.+ )\1+")
_REPEATED_ENDING = re.compile(r"(.{8,})\1 ?$")
_THREE_OR_MORE = re.compile(r"(.+?)\1{2,}", re.IGNORECASE)


def repeats_itself(text: str) -> bool:
    """Whether `text` looks like a loop. People say "Stop. Stop." too, so this is only a suspicion."""
    # Commas stay, so that "no, no, no" passes: a loop starts its sentence afresh, or never ends.
    words = re.sub(r"[^\w,，、]+", " ", f"{text.casefold()} ").lstrip()
    return bool(_REPEATED_WHOLE.fullmatch(words) or _REPEATED_ENDING.search(words))


def cut_loop(text: str) -> str:
    """`text`, which was stopped in mid-loop, up to the end of the first round."""
    spaced = f" {text}"
    # A round starts with a word, in a script that has spaces.
    for start in sorted(range(len(spaced)), key=lambda index: spaced[index] != " "):
        loop = _THREE_OR_MORE.match(spaced, start)
        # The last round may stop anywhere.
        if loop and loop[1].casefold().startswith(spaced[loop.end() :].casefold()):
            return spaced[: loop.end(1)].strip(" ,-")
    return text
