"""Scripted engines that take virtual time."""

import asyncio
from itertools import takewhile

import numpy as np

from antiphon.audio.pcm import CALL_RATE, LISTEN_RATE
from antiphon.engines.protocols import Speech, ToolSpec, Transcript, WordEnd
from antiphon.tools.toolbox import Tool, Toolbox
from tests.support.voices import hum

WORD_S = 0.3


class FakeAsr:
    """Hears the phrases that it was told about, by finding each one's loudness in the audio.

    So it transcribes only what it is really given: a phrase that lost its start, or its end, loses words.
    """

    def __init__(self, delay=0.15):
        self.delay = delay
        self.failure = None
        self.requests = 0
        self._phrases = []

    def voice(self, text, seconds, level_db=-20):
        """The audio for a phrase. A tone inside it, at a pitch of its own for each word, names the word."""
        words = text.split()
        audio = hum(seconds, level_db, CALL_RATE)
        for word, part in zip(words, np.array_split(audio, len(words) or 1), strict=False):
            if word not in self._phrases:
                self._phrases.append(word)
            pitch = 3200 + 100 * self._phrases.index(word)
            part += 10 ** (level_db / 20) * 0.5 * np.sin(2 * np.pi * pitch * np.arange(len(part)) / CALL_RATE)
        return audio

    async def transcribe(self, audio, prefix=""):
        self.requests += 1
        await asyncio.sleep(self.delay)
        if self.failure:
            raise self.failure
        size = LISTEN_RATE // 100
        spectra = np.abs(np.fft.rfft(audio[: len(audio) // size * size].reshape(-1, size) * np.hanning(size)))
        tones = spectra[:, 32 : 32 + max(len(self._phrases), 1)]
        named = [int(row.argmax()) for row in tones if row.max() > 0.02] if self._phrases else []
        steady = [a for a, b, c in zip(named, named[1:], named[2:], strict=False) if a == b == c]
        words = [self._phrases[n] for at, n in enumerate(steady) if not at or steady[at - 1] != n]
        return Transcript(" ".join(words))


class FakeLlm:
    def __init__(self, *replies, first_token=0.15, per_token=0.02):
        self.replies = list(replies) or ["It is twelve noon."]  # in turn; the last one repeats
        self.first_token, self.per_token = first_token, per_token
        self.failure = None
        self.prompts, self.offers = [], []
        self.running = self.aborted = 0

    @property
    def last_prompt(self):
        return [(message.role, message.text) for message in self.prompts[-1] if message.role != "system"]

    async def stream(self, messages, tools=()):
        self.prompts.append(messages)
        self.offers.append([tool.name for tool in tools])
        for at, message in enumerate(messages):  # as a real server insists
            following = takewhile(lambda other: other.role == "tool", messages[at + 1 :])
            assert message.role == "tool" or [c.id for c in message.tool_calls] == [
                m.answers for m in following
            ]
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        reply = reply(messages) if callable(reply) else reply
        self.running += 1
        try:
            await asyncio.sleep(self.first_token)
            if self.failure:
                raise self.failure
            for token in [f" {word}" for word in reply.split(" ")] if isinstance(reply, str) else reply:
                if isinstance(token, Exception):
                    raise token
                yield token
                await asyncio.sleep(self.per_token)
        except (asyncio.CancelledError, GeneratorExit):
            self.aborted += 1
            raise
        finally:
            self.running -= 1


class FakeTts:
    """A tone, `WORD_S` long for each word."""

    def __init__(self, delay=0.18, timings=False):
        self.delay, self.timings = delay, timings
        self.failure = None
        self.texts = []
        self.running = 0

    async def stream(self, text, context=""):
        assert any(character.isalnum() for character in text), "a wordless request"
        self.texts.append(text)
        self.running += 1
        try:
            await asyncio.sleep(self.delay)
            if self.failure:
                raise self.failure
            ends = np.cumsum([len(word) + 1 for word in text.split()]) - 1
            words = tuple(WordEnd(int(end), WORD_S * n) for n, end in enumerate(ends, 1))
            tone = 0.3 * np.cos(
                2 * np.pi * 440 * np.arange(round(len(ends) * WORD_S * CALL_RATE)) / CALL_RATE
            )
            yield Speech(tone.astype(np.float32), CALL_RATE, words if self.timings else ())
        finally:
            self.running -= 1


class FakeTools(Toolbox):
    """One tool, `book`."""

    def __init__(self, delay=0.0, result="Booked."):
        async def book(_):
            await asyncio.sleep(delay)
            return result

        super().__init__([Tool(ToolSpec("book", "Book seats.", {"type": "object"}), book, "a test")])
        self.runs = []

    async def run(self, call):
        self.runs.append(call)
        return await super().run(call)


class FakeTurnModel:
    def __init__(self, score):
        self.fixed_score = score

    async def score(self, audio, text=""):
        await asyncio.sleep(0.06)
        return self.fixed_score
