"""Removes markup from a stream of text, holding back only what may yet turn out to be markup."""

import html
import re

from antiphon.messages import THINK_TAGS
from antiphon.speak.text.markup_rules import RULES, Effect, Rule

_THINK_END = re.compile(rf"</(?:{THINK_TAGS})>\Z", re.IGNORECASE)
_THINK_TAIL = 16  # characters: enough for the longest closing tag
_MAY_BE_MARKUP = re.compile("|".join(rule.partial.pattern for rule in RULES), re.IGNORECASE)


class MarkupFilter:
    def __init__(self, is_from_model: bool = True) -> None:
        """Other text has thoughts only at its very start, as when a model's output is piped in."""
        self._is_from_model = is_from_model
        self._has_words = False
        self.thinking = False
        self._held = ""
        self._previous = "\n"  # the last character let through, which rules look behind at
        self._in_table_row = False
        self._highest_item = 0

    def push(self, text: str) -> str:
        clean = []
        for character in text:
            self._held += character
            if self.thinking:
                self.thinking = not _THINK_END.search(self._held)
                self._held = self._held[-_THINK_TAIL:] if self.thinking else ""
            else:
                clean.append(self._drain())
        return "".join(clean)

    def flush(self) -> str:
        """Stop waiting for a marker to close if words are stuck behind it. Half a tag stays held."""
        if self.thinking or " " not in self._held or self._held.startswith("<"):
            return ""
        return self._drain(patient=False)

    def finish(self) -> str:
        """The rest of the text. It ends in a line break, since no rule waits beyond one."""
        return self.push("\n") + "\n"

    def _drain(self, patient: bool = True) -> str:
        clean = ""
        while self._held and (text := self._step(patient)) is not None:
            clean += text
            self._has_words = self._has_words or any(map(str.isalnum, text))
            self._previous = text[-1:] or self._previous
            self._in_table_row &= text != "\n"
            patient = True
        return clean

    def _step(self, patient: bool) -> str | None:
        """Consume the start of the held text and return what it stands for, or None to wait for more."""
        text = self._previous + self._held
        for rule in RULES if _MAY_BE_MARKUP.match(text, 1) else ():
            if rule.effect is Effect.CELL and not self._in_table_row:
                continue
            if (match := rule.whole.match(text, 1)) and self._is_markup(rule, match):
                self._held = text[match.end() :]
                return self._apply(rule, match)
            if patient and rule.partial.fullmatch(text, 1):
                return None
        self._held = text[2:]
        return text[1]

    def _is_markup(self, rule: Rule, match: re.Match[str]) -> bool:
        # Lists count up from one, so "42. That is the answer" keeps its number.
        return rule.effect is not Effect.ITEM or int(match[1]) <= self._highest_item + 1

    def _apply(self, rule: Rule, match: re.Match[str]) -> str:
        text = match.expand(rule.becomes)
        match rule.effect:
            case Effect.THINK if self._has_words and not self._is_from_model:
                return match[0].strip("<>")
            case Effect.THINK:
                self.thinking = True
            case Effect.ITEM:
                self._highest_item = max(self._highest_item, int(match[1]))
            case Effect.ROW:
                self._in_table_row = True
            case Effect.UNESCAPE:
                return html.unescape(text)
            case Effect.REREAD:
                self._held = text + self._held
                return ""
        return text
