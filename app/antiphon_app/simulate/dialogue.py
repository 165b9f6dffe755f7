"""Many turns on one call in this process, typed or spoken."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np

from antiphon import events
from antiphon.audio.pcm import CALL_RATE, Samples, silence
from antiphon.errors import AntiphonError
from antiphon.ids import new_id
from antiphon.messages import Message
from antiphon_app.calls.call import CallEndedError, current_call_by_id
from antiphon_app.simulate.asking import Answer
from antiphon_app.simulate.caller import LoopbackCaller
from antiphon_app.simulate.microphone import Microphone
from antiphon_app.startup import Runtime

PATIENCE_S = 120
NOTICED_WITHIN_S = 1.0  # of a recording's end, a voice in it has been


class Dialogue:
    def __init__(self, runtime: Runtime, metadata: Mapping[str, Any], aloud: bool) -> None:
        self.caller = LoopbackCaller(lambda transport: runtime.new_session(transport, metadata))
        self.call = current_call_by_id(self.caller.session.id)
        self.opening = ""  # all that was said before the first turn
        self.room: Callable[[int], Samples] | None = None  # the noise behind spoken turns
        self._session = self.caller.session
        self._speaking: asyncio.Task[None] | None = None
        self._speak_replies(aloud)

    @asynccontextmanager
    async def held(self) -> AsyncIterator[Self]:
        async with self.caller.calling(microphone=False):
            try:
                await self._until(self._is_settled)
                self.opening = self._answer_since(0).reply
                yield self
            finally:
                self._close_microphone()

    async def take_turn(self, said: str | Samples, listen_s: float | None = None) -> Answer:
        """Returns when all is quiet again, or with `listen_s` once that much of the reply has played."""
        if self.call.has_ended:
            raise CallEndedError(f"cannot ask: call {self.call.id} has ended ({self._session.end_reason})")
        start = len(self.caller.log)
        if isinstance(said, str):
            self._session.add_message(Message("user", said), new_id("item"))
            self._session.reply()
        else:
            await self._say(said)
        if listen_s is None:
            await self._until(self._is_settled)
            self._close_microphone()
        else:
            await self._until(lambda: self._is_settled() or self._has_played(start))
            await asyncio.sleep(listen_s)
        return self._answer_since(start, said if isinstance(said, str) else "")

    async def stay_silent(self, seconds: float) -> Answer:
        start = len(self.caller.log)
        await self.caller.until(lambda: False, self.caller.now() + seconds)
        await self._until(self._is_settled)
        return self._answer_since(start)

    async def _say(self, audio: Samples) -> None:
        """The microphone is open only for spoken turns, since the event loop may rest between them."""
        if self._speaking is None:
            microphone = self.caller.microphone = Microphone()
            self._speaking = asyncio.create_task(microphone.run(self.caller.send))
        microphone, now = self.caller.microphone, self.caller.now
        microphone.room = self.room
        ends_at = microphone.say(audio) + len(audio) / CALL_RATE
        await self.caller.until(lambda: False, ends_at)
        await self.caller.until(lambda: not self._session.is_idle, now() + NOTICED_WITHIN_S)

    def _close_microphone(self) -> None:
        if self._speaking:
            self._speaking.cancel()
        self._speaking = None

    def _speak_replies(self, aloud: bool) -> None:
        options = self._session.options
        self._session.configure(replace(options, reply=replace(options.reply, spoken=aloud)))

    def _is_settled(self) -> bool:
        return self._session.is_at_rest and not self._session.has_ended

    def _has_played(self, start: int) -> bool:
        fresh = {
            event.item_id for _, event in self.caller.log[start:] if isinstance(event, events.ItemStarted)
        }
        return any(reply.id in fresh and reply.heard_at for reply in self.caller.loudspeaker.replies)

    async def _until(self, condition: Callable[[], bool]) -> None:
        await self.caller.until(condition, self.caller.now() + PATIENCE_S)
        if self.caller.is_open and not condition():
            raise AntiphonError(f"call {self.call.id} was still busy after {PATIENCE_S} s")

    def _answer_since(self, start: int, typed: str = "") -> Answer:
        seen = [event for _, event in self.caller.log[start:]]
        items = {event.item_id: "" for event in seen if isinstance(event, events.ItemStarted)}
        for event in seen:
            if isinstance(event, events.ReplyText) and event.item_id in items:
                items[event.item_id] += event.text
            elif isinstance(event, events.ItemEnded) and event.item_id in items:
                items[event.item_id] = event.heard
        records = [event.record for event in seen if isinstance(event, events.TurnTraced)]
        answered = [one for one in records if one["source"] != "say" and one["outcome"] != "interrupted"]
        sent = [
            event.samples for event in seen if isinstance(event, events.ReplyAudio) and event.item_id in items
        ]
        heard = [event.text for event in seen if isinstance(event, events.FinalTranscript) and event.text]
        return Answer(
            typed or " ".join(heard),
            " ".join(filter(None, map(str.strip, items.values()))),
            np.concatenate([silence(0), *sent]),
            next(iter(answered + records), {}),
            tuple(event.call for event in seen if isinstance(event, events.ToolStarted)),
        )
