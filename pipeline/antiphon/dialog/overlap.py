"""Decides whether a sound over a reply was meant to interrupt it."""

from dataclasses import dataclass
from difflib import SequenceMatcher

from antiphon.dialog.words import Words, beyond, tokens

ECHO_SHARE = 0.6  # of a transcript's letters, found in order in what was just played
ECHO_RUN = 5  # letters together; fewer match by chance
LONE_WORD_CONFIDENCE = 0.3  # below this, a stray word is the recogniser's guess at a noise
TWO_WORD_CONFIDENCE = 0.1  # a noise is seldom taken for two words, and a command over echo is often doubted


@dataclass(frozen=True)
class Backdrop:
    """What the assistant was doing when the sound was made."""

    speaking: bool = False  # a reply is under way, and some of it has been heard
    asked: bool = False  # the last sentence that it finished was a question
    echo: str = ""  # the words just played, if they are known to leak into the microphone
    question: str = ""  # the question, if it asked one


def is_real_speech(text: str, confidence: float, whole: bool, backdrop: Backdrop, words: Words) -> bool:
    """`whole` is false for the transcript of a voice that is still going on, whose last word may be cut."""
    said = tokens(text)
    if not said or _is_echo(said, tokens(backdrop.echo)):
        return False
    if words.is_stop(text):
        return True
    harmless = words.acknowledgements | words.answers
    content = beyond(said, harmless)
    if not content:
        is_answer = backdrop.asked and bool(beyond(said, words.acknowledgements))
        return whole and (is_answer or not backdrop.speaking)
    if len(content) > 2 or (whole and content in words.objections):
        return True
    if len(content) == 2:
        return confidence >= (TWO_WORD_CONFIDENCE if whole else LONE_WORD_CONFIDENCE)
    return whole and confidence >= LONE_WORD_CONFIDENCE


def _is_echo(said: tuple[str, ...], played: tuple[str, ...]) -> bool:
    if len(said) == 1:
        return said[0] in played
    # Letters rather than words, since an echo is faint and is often misheard.
    letters = " ".join(said)
    matches = SequenceMatcher(None, letters, " ".join(played), autojunk=False).get_matching_blocks()
    shortest = min(ECHO_RUN, len(letters))  # a word of two Han characters is shorter
    return sum(match.size for match in matches if match.size >= shortest) >= ECHO_SHARE * len(letters)
