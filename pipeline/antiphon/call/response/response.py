"""The work behind one reply: rounds of writing, the tools between them, and a part for each round's words."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass

from antiphon import events
from antiphon.call.audio_output import AudioOutput
from antiphon.call.options import ReplyOptions
from antiphon.call.response.generation import Conversation, Round
from antiphon.call.response.output_item import OutputItem, TextItem
from antiphon.call.response.spoken_item import SpokenItem, Voice
from antiphon.call.tool_runs import ToolRuns
from antiphon.conversation.history import Item
from antiphon.dialog.machines import Outcome
from antiphon.engines.runtime.job import Voicing
from antiphon.errors import describe
from antiphon.ids import new_id
from antiphon.messages import Message
from antiphon.tasks import Signal
from antiphon.trace.timeline import Timeline


@dataclass(frozen=True)
class ResponseContext:
    """What all of a call's replies are made with."""

    conversation: Conversation
    tools: ToolRuns
    voice: Voice
    line: AudioOutput


class Response:
    """A part plays once the one before it has been heard, but is written as soon as the tools allow."""

    def __init__(self, shop: ResponseContext, options: ReplyOptions, request_id: str) -> None:
        self.id = new_id("resp")
        self.options = options
        self._now = asyncio.get_running_loop().time
        self.timeline = Timeline(self._now())
        self.parts: list[OutputItem] = []
        self.task: asyncio.Task[None] | None = None
        self.cancelled_at: float | None = None
        self._shop = shop
        self._history = shop.conversation.history
        self._emit = shop.line.emit
        self._request_id = request_id
        self._unheard: deque[OutputItem] = deque()
        self._rounds: list[Round] = []
        self._is_open = self._is_playing = False
        self._is_written = self._has_called = self._called_client = False
        self._changed = Signal()
        self._add_part()

    @property
    def current(self) -> OutputItem | None:
        return self._unheard[0] if self._unheard else None

    @property
    def heard(self) -> str:
        return " ".join(filter(None, (part.heard for part in self.parts)))

    async def run(
        self, want_tools: Callable[[], None], draft_for: str = "", script: str | None = None
    ) -> Outcome:
        """Returns once the reply has been heard. A `script` is said in place of the model's words."""
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    round, part = Round(self.options, draft_for), self.parts[-1]
                    self._rounds.append(round)
                    self._is_written = self._has_called = False
                    tasks.create_task(self._deliver(part, self._write(round, part, script)))
                    await self._changed.until(lambda: self._is_written)
                    if not round.calls:
                        break
                    want_tools()
                    await self._changed.until(lambda: self._has_called)
                    if self.options.continues_conversation:
                        await self._shop.tools.wait()
                    if part is self.parts[-1]:
                        break
                    draft_for = ""
        except ExceptionGroup as failures:
            if self.cancelled_at is not None:  # a TaskGroup drops a cancellation that meets a failure
                raise asyncio.CancelledError from failures
            self.timeline.error = describe(failures.exceptions[0])
            return Outcome.FAILED
        if self._called_client:
            return Outcome.CALLED
        return Outcome.COMPLETED if self.heard else Outcome.EMPTY

    async def apologise(self, apology: str) -> None:
        """Say that the reply has failed. It is no answer, so it is kept off the timeline's first audio."""
        if not (apology and self.options.spoken):
            return
        await self._changed.until(lambda: self._is_open)
        while self._unheard:
            self._end_part(Outcome.FAILED)
        # In the usual voice, which has it cached, and so can say it while its engine is down.
        part = self._add_part(Voicing(), Timeline(self._now()))
        self._place(part)
        part.has_words = True
        self._play()
        span = self.timeline.add("apology", self._now())
        with suppress(Exception):  # the first failure is the one to report
            await self._deliver(part, _say(apology))
            span.end = self._now()

    def open_gate(self) -> None:
        options = self.options
        self._emit(events.ReplyStarted(self.id, options.spoken, options.in_history, options.metadata))
        self._place(self.parts[0])
        self._is_open = self._is_playing = True
        self._play()
        self._changed.notify()

    def run_tools(self) -> None:
        round, part = self._rounds[-1], self.parts[-1]
        if part in self._unheard:  # the next round must know what is being said, though it is not yet heard
            self._history.rewrite(part.item_id, round.text.strip())
        self._called_client = self._shop.tools.start(round, self.id, self._request_id, self.timeline)
        if self.options.continues_conversation and not self._called_client:
            self._place(self._add_part())
            if len(self._unheard) == 1:
                self._play()
        self._has_called = True
        self._changed.notify()

    def pause(self) -> None:
        self._is_playing = False
        if part := self.current:
            part.pause()
            if part.is_announced:
                self._emit(events.ReplyPaused(part.item_id))

    def resume(self) -> None:
        if self.current and self.current.is_announced:
            self._emit(events.ReplyResumed(self.current.item_id))
        self._is_playing = True
        self._play()

    def stop(self, outcome: Outcome) -> None:
        self._is_playing = False
        if self.task and self.task is not asyncio.current_task():
            self.task.cancel()
            self.cancelled_at = self._now()
        while self._unheard:
            self._end_part(outcome)
        for span in self.timeline.spans:
            span.discarded = outcome is Outcome.DISCARDED
            if span.end is None and span.name != "tool":  # a tool goes on
                span.end, span.notes["unfinished"] = self._now(), True
        if outcome is not Outcome.DISCARDED:
            names = ("prompt_tokens", "cached_tokens", "output_tokens")
            usage = events.Usage(*(sum(round.counted(name) for round in self._rounds) for name in names))
            ran_out = any(round.ran_out for round in self._rounds)
            self._emit(events.ReplyEnded(self.id, outcome, self.heard, usage, ran_out))

    def _add_part(self, voicing: Voicing | None = None, timeline: Timeline | None = None) -> OutputItem:
        shop = self._shop
        part = (
            SpokenItem(
                shop.voice,
                voicing or self.options.voicing,
                shop.line,
                timeline or self.timeline,
                self._request_id,
            )
            if self.options.spoken
            else TextItem(shop.line)
        )
        self.parts.append(part)
        self._unheard.append(part)
        return part

    def _place(self, part: OutputItem) -> None:
        if self.options.in_history:
            item = Item(Message("assistant", ""), self.options.spoken, "in_progress", hidden=True)
            self._history.add(part.item_id, item)

    def _play(self) -> None:
        if self._is_playing and self.current:
            self._announce()
            self.current.play()

    def _announce(self) -> None:
        """Where the model may only call a tool, a stock client hears of no item until there are words."""
        part = self.current
        if not (self._is_playing and part) or part.is_announced:
            return
        if (
            part.has_words
            or self._shop.line.cooperative
            or not self._shop.conversation.tools_for(self.options)
        ):
            part.is_announced = True
            if item := self._history.get(part.item_id):
                item.hidden = False
            self._emit(events.ItemStarted(self.id, part.item_id, self._history.before(part.item_id)))

    async def _write(self, round: Round, part: OutputItem, script: str | None) -> AsyncGenerator[str, None]:
        answer = self._shop.conversation.answer
        text = (
            answer(round, self.timeline, part.writer_urgency, self._request_id)
            if script is None
            else _say(script)
        )
        async with aclosing(text):
            async for token in text:
                if not part.has_words and token.strip():
                    part.has_words = True
                    self._announce()
                yield token
        self._is_written = True
        self._changed.notify()

    async def _deliver(self, part: OutputItem, text: AsyncGenerator[str, None]) -> None:
        await part.run(text)
        if part is self.current:  # unless the reply was stopped in this very moment
            self._end_part(Outcome.COMPLETED)
            self._play()

    def _end_part(self, outcome: Outcome) -> None:
        part = self._unheard.popleft()
        part.stop()
        self._history.rewrite(part.item_id, part.heard)
        if item := self._history.get(part.item_id):
            item.status = "completed" if outcome is Outcome.COMPLETED else "incomplete"
        if part.is_announced:
            self._emit(events.ItemEnded(part.item_id, outcome, part.heard))


async def _say(text: str) -> AsyncGenerator[str, None]:
    yield text
