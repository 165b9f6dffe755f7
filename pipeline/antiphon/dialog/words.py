"""The words that steer a conversation rather than say something, for each language."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from antiphon.scripts import KANA_AND_HAN

_LISTS = tomllib.loads(files(__package__).joinpath("words.toml").read_text("utf-8"))
_OTHER_SCRIPTS = ("zh", "ja", "ko", "ru", "hi", "ar")

# `\w` leaves out the vowel signs of Indian scripts and Thai, which would break their words into letters.
_SIGNS = "".join(sign for sign in map(chr, range(0x900, 0x1100)) if unicodedata.category(sign)[0] == "M")
# A word, or one character of a script that is written without spaces.
_TOKEN = re.compile(rf"[{KANA_AND_HAN}]|(?:[^\W_{KANA_AND_HAN}]|[{_SIGNS}])+")

Phrases = frozenset[tuple[str, ...]]


def tokens(text: str) -> tuple[str, ...]:
    """Comparable words: no case or punctuation, and "hmmm" is "hm"."""
    plain = re.sub(r"['’]", "", unicodedata.normalize("NFC", text).casefold())
    return tuple(re.sub(r"([mhмم])\1+", r"\1", token) for token in _TOKEN.findall(plain))


def phrases(texts: Iterable[str]) -> Phrases:
    return frozenset(filter(None, map(tokens, texts)))


def beyond(said: tuple[str, ...], known: Phrases) -> tuple[str, ...]:
    """What is left of `said` once every known phrase is taken out of it."""
    rest, at = [], 0
    while at < len(said):
        length = max((len(phrase) for phrase in known if said[at : at + len(phrase)] == phrase), default=0)
        if not length:
            rest.append(said[at])
        at += length or 1
    return tuple(rest)


@dataclass(frozen=True)
class Words:
    acknowledgements: Phrases = frozenset()  # over a reply: "I am listening"
    answers: Phrases = frozenset()  # acknowledgements too, except after a question
    stop: Phrases = frozenset()  # over a reply: "be quiet"
    objections: Phrases = frozenset()  # over a reply: a turn, however doubtfully it was heard
    unfinished: Phrases = frozenset()  # a turn seldom ends on these
    introductions: Phrases = frozenset()  # nor on a name after these
    greetings: Phrases = frozenset()
    digits: Phrases = frozenset()
    open_questions: Phrases = frozenset()  # a question with one of these wants more than yes or no

    def is_stop(self, text: str) -> bool:
        """Whether `text` asks for silence and nothing else: "okay, stop" does, "stop the timer" does not."""
        said, polite = tokens(text), self.acknowledgements | self.answers
        # A last "p", "t" or "k" is often swallowed, or released only after the pause that is transcribed.
        clipped = {(word[:-1],) for word, *more in self.stop if not more and re.search(r"...[ptk]$", word)}
        return bool(beyond(said, polite)) and not beyond(said, polite | self.stop | clipped)

    def answers_yes_or_no(self, text: str, question: str) -> bool:
        """Whether `question` asks for yes or no, and `text` is one of them: "Yes, please." is."""
        said, asked = tokens(text), tokens(question)
        is_closed = bool(asked and self.open_questions) and beyond(asked, self.open_questions) == asked
        is_bare = not beyond(said, self.answers | self.objections | self.acknowledgements)
        return is_closed and is_bare and bool(beyond(said, self.acknowledgements))


def words_for(language: str, **replacements: Iterable[str] | None) -> Words:
    """The language's lists, but for those replaced. Where it has none, any word but a hum interrupts."""
    lists = _built_in(language) | {
        name: phrases(texts) for name, texts in replacements.items() if texts is not None
    }
    # Only an empty list of the user's own asks for every sound to interrupt.
    if lists.get("acknowledgements", True):
        lists["acknowledgements"] = lists.get("acknowledgements", frozenset()) | _listed(_LISTS["hums"])
    return Words(**lists)


@cache
def _built_in(language: str) -> dict[str, Phrases]:
    if language != "auto":
        return {name: _listed(text) for name, text in _LISTS.get(language, {}).items()}
    # A word in another script cannot be mistaken for an English one, so those lists all apply at once.
    lists = dict(_built_in("en"))
    for other in _OTHER_SCRIPTS:
        for name, known in _built_in(other).items():
            lists[name] |= {phrase for phrase in known if not phrase[0].isascii()}
    return lists


def _listed(text: str) -> Phrases:
    return phrases(text.split(","))
