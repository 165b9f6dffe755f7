"""One reply: rounds of the LLM, the tools between them, and an output item for each round's words."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace

from antiphon import events
from antiphon.call.audio_output import AudioOutput
from antiphon.call.context import CallContext
from antiphon.call.options import ReplyOptions
from antiphon.call.response.generation import Generation, Round
from antiphon.call.response.output_item import OutputItem, TextItem
from antiphon.call.response.spoken_item import SpokenItem
from antiphon.call.tool_runs import ToolRuns
from antiphon.dialog.machines import Outcome
from antiphon.engines.runtime.job import Voicing
from antiphon.errors import describe
from antiphon.ids import new_id
from antiphon.speak.synthesis.pace import Pace
from antiphon.tasks import Signal
from antiphon.trace.timeline import Timeline


@dataclass(frozen=True)
class ResponseContext:
    """What all of a call's replies are made with."""

    call: CallContext
    generation: Generation
    tools: ToolRuns
    output: AudioOutput
    pace: Pace  # what has been learned of the TTS's speed, which lasts from reply to reply


class Response:
    """An item plays once the one before it has been heard, but is written as soon as the tools allow."""

    def __init__(self, context: ResponseContext, options: ReplyOptions, request_id: str) -> None:
        self.id = new_id("resp")
        self.options = options
        self._now = asyncio.get_running_loop().time
        self.timeline = Timeline(self._now())
        self.items: list[OutputItem] = []
        self.task: asyncio.Task[None] | None = None
        self.cancelled_at: float | None = None
        self._context = context
        self._history = context.call.history
        self._emit = context.call.emit
        self._request_id = request_id
        self._unheard: deque[OutputItem] = deque()
        self._rounds: list[Round] = []
        self._fillers = Timeline(self._now())
        self._is_open = self._is_playing = False
        self._is_written = self._has_called = self._called_client = False
        self._follows_call = options == context.call.options.reply
        self._deliveries: asyncio.TaskGroup | None = None  # while it waits for its tools
        self._changed = Signal()
        self._add_item()

    @property
    def current(self) -> OutputItem | None:
        return self._unheard[0] if self._unheard else None

    @property
    def heard(self) -> str:
        return " ".join(filter(None, (item.heard for item in self.items)))

    @property
    def dropped(self) -> set[str]:
        """The items of history that its prompts had no room for."""
        return {item_id for round in self._rounds for item_id in round.dropped}

    async def run(
        self, round: Round, want_tools: Callable[[], None], fixed_text: str | None = None
    ) -> Outcome:
        """Returns once the reply has been heard. A `fixed_text` is said in place of the LLM's words."""
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    item = self.items[-1]
                    self._rounds.append(round)
                    self._is_written = self._has_called = False
                    tasks.create_task(self._deliver(item, self._write(round, item, fixed_text)))
                    await self._changed.until(lambda: self._is_written)
                    if not round.calls:
                        break
                    want_tools()
                    await self._changed.until(lambda: self._has_called)
                    if item is self.items[-1]:  # the client has tools to run too, and asks for the next round
                        if self.options.continues_conversation:
                            await self._context.tools.wait(lambda _: None)
                        break
                    await self._wait_for_tools(tasks)
                    round = self._context.generation.new_round(self.options)
        except ExceptionGroup as failures:
            if self.cancelled_at is not None:  # a TaskGroup drops a cancellation that meets a failure
                raise asyncio.CancelledError from failures
            self.timeline.error = describe(failures.exceptions[0])
            return Outcome.FAILED
        if self._called_client:
            return Outcome.CALLED
        return Outcome.COMPLETED if self.heard else Outcome.EMPTY

    async def _wait_for_tools(self, tasks: asyncio.TaskGroup) -> None:
        self._deliveries = tasks
        try:
            await self._context.tools.wait(
                lambda filler: self.current is self.items[-1] and self.interject(filler)
            )
        finally:
            self._deliveries = None
        # A tool may have handed the call to another persona.
        voicing = self.options.voicing
        if self._follows_call:
            self.options = self._context.call.options.reply
        if self.options.voicing != voicing:
            self._drop_next_item()
            self._place(self._add_item())
            self._play_if_first()

    @property
    def waits_for_tools(self) -> bool:
        return self._deliveries is not None

    def interject(self, text: str) -> OutputItem:
        """Says `text` while the tools run. It is neither first audio nor in the prompt."""
        assert self._deliveries
        self._drop_next_item()
        self._place(item := self._add_item(timeline=self._fillers))
        item.has_words = True
        self._history.trim([item.id])
        self._play_if_first()
        self._deliveries.create_task(self._deliver(item, _say(text)))
        self._place(self._add_item())
        return item

    async def until_heard(self, item: OutputItem) -> bool:
        """Whether it was, to its end."""
        await self._changed.until(lambda: item not in self._unheard)
        return self.cancelled_at is None

    def _drop_next_item(self) -> None:
        """The one that waits, empty, for the next round's words."""
        if len(self._unheard) == 1:
            self._end_item(Outcome.COMPLETED)
        else:
            self._history.end_reply(self._unheard.pop().id, "", is_complete=True)

    def _play_if_first(self) -> None:
        if len(self._unheard) == 1:
            self._play()

    async def apologise(self, apology: str) -> None:
        """Says that the reply has failed. It is no answer, so it is kept off the timeline's first audio."""
        if not (apology and self.options.spoken):
            return
        await self._changed.until(lambda: self._is_open)
        while self._unheard:
            self._end_item(Outcome.FAILED)
        self._cut_spans_short()
        # In the usual voice, which has it cached, and so can say it while its engine is down.
        item = self._add_item(Voicing(), Timeline(self._now()))
        self._place(item)
        item.has_words = True
        self._play()
        span = self.timeline.add("apology", self._now())
        with suppress(Exception):  # the first failure is the one to report
            await self._deliver(item, _say(apology))
            span.end = self._now()

    def open_gate(self) -> None:
        options = self.options
        self._emit(events.ReplyStarted(self.id, options.spoken, options.in_history, options.metadata))
        self._place(self.items[0])
        self._is_open = self._is_playing = True
        self._play()
        self._changed.notify()

    def run_tools(self) -> None:
        round, item = self._rounds[-1], self.items[-1]
        if item in self._unheard:  # the next round must know what is being said, though it is not yet heard
            self._history.set_text(item.id, round.text.strip())
        self._called_client = self._context.tools.start(round, self.id, self._request_id, self.timeline)
        if self.options.continues_conversation and not self._called_client:
            self._place(self._add_item())
            self._play_if_first()
        self._has_called = True
        self._changed.notify()

    def pause(self) -> None:
        self._is_playing = False
        if item := self.current:
            item.pause()
            if item.is_announced:
                self._context.output.pause(item.id)
                self._emit(events.ReplyPaused(item.id))

    def resume(self) -> None:
        if self.current and self.current.is_announced:
            self._emit(events.ReplyResumed(self.current.id))
        self._is_playing = True
        self._play()

    def stop(self, outcome: Outcome) -> None:
        self._is_playing = False
        if self.task and self.task is not asyncio.current_task():
            self.task.cancel()
            self.cancelled_at = self._now()
        while self._unheard:
            self._end_item(outcome)
        self.timeline.spans += [
            replace(span, name="filler") for span in self._fillers.spans if span.name == "playback"
        ]
        for span in self.timeline.spans:
            span.discarded = outcome is Outcome.DISCARDED
        self._cut_spans_short()
        if self._is_open:
            names = ("prompt_tokens", "cached_tokens", "output_tokens")
            usage = events.Usage(*(sum(round.counted(name) for round in self._rounds) for name in names))
            ran_out = any(round.ran_out for round in self._rounds)
            self._emit(events.ReplyEnded(self.id, outcome, self.heard, usage, ran_out, self.timeline.error))

    def _cut_spans_short(self) -> None:
        for span in self.timeline.spans:
            if span.end is None and span.name != "tool":  # a tool goes on
                span.end, span.notes["unfinished"] = self._now(), True

    def _add_item(self, voicing: Voicing | None = None, timeline: Timeline | None = None) -> OutputItem:
        context, voicing, timeline = self._context, voicing or self.options.voicing, timeline or self.timeline
        item = (
            SpokenItem(context.call, context.output, context.pace, voicing, timeline, self._request_id)
            if self.options.spoken
            else TextItem(self._emit, is_out_of_band=not self.options.in_history)
        )
        self.items.append(item)
        self._unheard.append(item)
        return item

    def _place(self, item: OutputItem) -> None:
        if self.options.in_history:
            self._history.begin_reply(item.id, self.options.spoken)

    def _play(self) -> None:
        if self._is_playing and self.current:
            self._announce()
            self.current.play()

    def _announce(self) -> None:
        """Tells the client of the current item.

        While the LLM may yet only call a tool, that waits for words, unless the client needs the item's id
        to be paused by it.
        """
        item = self.current
        if not (self._is_playing and item) or item.is_announced:
            return
        line = self._context.output.capabilities
        if (
            item.has_words
            or (line.can_pause and line.reports_playback)
            or not self._context.generation.tools_for(self.options)
        ):
            item.is_announced = True
            self._history.announce(item.id)
            self._emit(events.ItemStarted(self.id, item.id, self._history.before(item.id)))

    async def _write(
        self, round: Round, item: OutputItem, fixed_text: str | None
    ) -> AsyncGenerator[str, None]:
        text = (
            self._context.generation.answer(round, self.timeline, item.writer_urgency, self._request_id)
            if fixed_text is None
            else _say(fixed_text)
        )
        async with aclosing(text):
            async for token in text:
                if not item.has_words and token.strip():
                    item.has_words = True
                    self._announce()
                yield token
        self._is_written = True
        self._changed.notify()

    async def _deliver(self, item: OutputItem, text: AsyncGenerator[str, None]) -> None:
        await item.run(text)
        if item is self.current:  # unless the reply was stopped in this very moment
            self._end_item(Outcome.COMPLETED)
            self._play()

    def _end_item(self, outcome: Outcome) -> None:
        item = self._unheard.popleft()
        item.stop()
        self._history.end_reply(item.id, item.heard, outcome is Outcome.COMPLETED)
        if item.is_announced:
            if outcome in (Outcome.INTERRUPTED, Outcome.CANCELLED):
                self._context.output.flush(item.id)
            self._emit(events.ItemEnded(item.id, outcome, item.heard))
        self._changed.notify()


async def _say(text: str) -> AsyncGenerator[str, None]:
    yield text
