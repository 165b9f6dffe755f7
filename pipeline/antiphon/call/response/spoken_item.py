"""An output item that is said aloud: its synthesis and its playout."""

import asyncio
import re
from collections.abc import AsyncGenerator

from antiphon import events
from antiphon.audio.pcm import CALL_RATE, Samples
from antiphon.call.audio_output import AudioOutput
from antiphon.call.context import CallContext
from antiphon.call.response.output_item import OutputItem
from antiphon.engines.runtime.job import Urgency, Voicing
from antiphon.speak.playout.playout import Playout
from antiphon.speak.synthesis.pace import Pace
from antiphon.speak.synthesis.synthesis import Synthesis
from antiphon.speak.text import Chunker
from antiphon.trace.timeline import Timeline

# People answer a question before its last words are out. This includes the pause that a voice puts after it.
EARLY_ANSWER = CALL_RATE * 12 // 10
ECHO_MEMORY = 4 * CALL_RATE
LONGEST_QUESTION = 300  # characters

_SENTENCE = re.compile(r"(?:[^.!?؟。！？]|\.(?=\w))*[.!?؟。！？]")


class SpokenItem(OutputItem):
    def __init__(
        self,
        call: CallContext,
        output: AudioOutput,
        pace: Pace,
        voicing: Voicing,
        timeline: Timeline,
        request_id: str,
    ) -> None:
        super().__init__()
        self._loop = asyncio.get_running_loop()
        self._emit = call.emit
        self._output = output
        self.timeline = timeline
        chunker = Chunker.for_settings(call.settings)
        self.synthesis = Synthesis(
            call.engines.tts, chunker, timeline, self._buffered_s, request_id, voicing, pace
        )
        self.playout = Playout(self.synthesis, self, timeline)
        self.ledger = self.playout.ledger
        self._shown_as_heard = ""
        self._is_reported = False

    async def run(self, text: AsyncGenerator[str, None]) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.synthesis.run(text))
            await self.playout.run()
        if self.synthesis.failure:
            raise self.synthesis.failure

    def writer_urgency(self) -> Urgency:
        return self.synthesis.writer_urgency()

    def play(self) -> None:
        self.playout.play()

    def pause(self) -> None:
        now = self._loop.time()
        was_audible, can_pause = self.ledger.runs_out_at > now, self._output.capabilities.can_pause
        self.playout.pause(client_stops=can_pause)
        self.timeline.count("pauses")
        if was_audible:
            plays_on_s = 0 if can_pause else self.ledger.runs_out_at - now
            stop_s = self._output.comes_back_at() + plays_on_s - self._output.input.last_onset
            self.timeline.notes["barge_in_stop_ms"] = round(stop_s * 1000, 1)

    def stop(self) -> None:
        now = self._loop.time()
        self.playout.pause(client_stops=True)  # its task may wake once more before it is cancelled
        self._mark_first_audio()
        for start, end in self.ledger.stretches(now):
            self.timeline.add("playback", self._there(start), self._there(end))
        if self.ledger.alignment.is_estimate(self.ledger.position(now)):
            self.timeline.notes["heard_is_estimate"] = True

    def played(self, offset: int, underruns: int) -> None:
        """Take the client's word for how far it has got."""
        self.ledger.correct(offset, self._loop.time())
        self.timeline.notes["client_underruns"] = underruns
        self._is_reported = True
        if self._mark_first_audio():
            self.timeline.notes["first_audio_reported"] = True
        if self.heard != self._shown_as_heard:
            self._shown_as_heard = self.heard
            self._emit(events.ReplyHeard(self.id, self.heard))

    def _mark_first_audio(self) -> bool:
        """Put first audio on the timeline, if it has been played and is not there yet."""
        offset = self.playout.first_audible
        if self.timeline.first_audio is not None or offset is None:
            return False
        moment = self.ledger.time_of(offset)
        if moment is None or self.ledger.played(self._loop.time()) <= offset:
            return False
        arrived = sent = self.playout.could_start_at
        if (round_trip_s := self._output.round_trip_s()) is not None:
            self.timeline.notes["round_trip_ms"] = round(round_trip_s * 1000, 1)
            self.timeline.network_s = round_trip_s / 2
            arrived += round_trip_s / 2
            self.timeline.add("downlink", sent, arrived)
        self.timeline.first_audio = max(arrived, self._there(moment))
        self.timeline.add("playout", arrived, self.timeline.first_audio)
        return True

    def _there(self, moment: float) -> float:
        """A ledger time at the caller's end: audio gets there after we send it, and a report left earlier."""
        return moment + (self.timeline.network_s or 0) * (-1 if self._is_reported else 1)

    @property
    def heard(self) -> str:
        return self.ledger.heard(self._loop.time()) if self.ledger.sent else ""

    @property
    def question(self) -> str:
        """The last sentence that the user has heard, or all but heard, if it is a question."""
        said = self.ledger.alignment.text_before(self.ledger.position(self._loop.time()) + EARLY_ANSWER)
        finished = _SENTENCE.findall(said[-LONGEST_QUESTION:])
        return finished[-1].strip() if finished and finished[-1].endswith(("?", "？", "؟")) else ""

    @property
    def played_s(self) -> float:
        return self.ledger.played(self._loop.time()) / CALL_RATE

    @property
    def just_played(self) -> str:
        position, alignment = self.ledger.position(self._loop.time()), self.ledger.alignment
        return alignment.text_before(position + CALL_RATE)[
            len(alignment.text_before(position - ECHO_MEMORY)) :
        ]

    def _buffered_s(self) -> float:
        unsent_s = (self.synthesis.track.length - self.playout.position) / CALL_RATE
        return unsent_s + max(0, self.ledger.runs_out_at - self._loop.time())

    # The playout's outlet

    def lead_s(self) -> float:
        return self._output.lead_s()

    def packets_at_once(self) -> int:
        return self._output.packets_at_once()

    def user_may_be_starting(self) -> bool:
        return self._output.input.detector.stirring

    def send_audio(self, samples: Samples, after_gap: bool) -> None:
        self._output.send(self.id, samples, after_gap)

    def send_text(self, text: str) -> None:
        self._emit(events.ReplyText(self.id, text))
