"""A part of a reply that is said aloud: its synthesis and its playout."""

import asyncio
import re
from collections.abc import AsyncGenerator

from antiphon import events
from antiphon.audio.pcm import CALL_RATE, Samples
from antiphon.call.audio_output import AudioOutput
from antiphon.call.response.output_item import OutputItem
from antiphon.engines.protocols import Tts
from antiphon.engines.runtime.job import Urgency, Voicing
from antiphon.settings import Settings
from antiphon.speak.playout.playout import Playout
from antiphon.speak.synthesis.pace import Pace
from antiphon.speak.synthesis.synthesis import Synthesis
from antiphon.speak.text import Chunker
from antiphon.trace.timeline import Timeline

EARLY_ANSWER = CALL_RATE * 7 // 10  # people answer a question before its last word is out
ECHO_MEMORY = 4 * CALL_RATE


class Voice:
    """One call's use of the voice engine. What it learns of the engine's speed lasts from reply to reply."""

    def __init__(self, tts: Tts, settings: Settings) -> None:
        self.tts = tts
        self.settings = settings
        self.pace = Pace(settings.tts.speed)


class SpokenItem(OutputItem):
    def __init__(
        self, voice: Voice, voicing: Voicing, line: AudioOutput, timeline: Timeline, request_id: str
    ) -> None:
        super().__init__(line)
        self._loop = asyncio.get_running_loop()
        self.timeline = timeline
        chunker = Chunker.for_settings(voice.settings)
        self.synthesis = Synthesis(
            voice.tts, chunker, timeline, self._buffered_s, request_id, voicing, voice.pace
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
        was_audible = self.ledger.runs_out_at > now
        self.playout.pause(client_stops=self._line.cooperative)
        self.timeline.count("pauses")
        if was_audible:
            plays_on_s = 0 if self._line.cooperative else self.ledger.runs_out_at - now
            stop_s = self._line.comes_back_at() + plays_on_s - self._line.ear.last_onset
            self.timeline.notes["barge_in_stop_ms"] = round(stop_s * 1000, 1)
        self._note_dropped_playback()

    def stop(self) -> None:
        now = self._loop.time()
        if self.is_announced:
            self._note_dropped_playback()
        self.playout.pause(client_stops=True)  # its task may wake once more before it is cancelled
        self._mark_first_audio()
        for start, end in self.ledger.stretches(now):
            self.timeline.add("playback", self._there(start), self._there(end))
        if self.ledger.alignment.is_estimate(self.ledger.position(now)):
            self.timeline.notes["heard_is_estimate"] = True

    def _note_dropped_playback(self) -> None:
        if self._line.cooperative:
            self._line.ear.playback_dropped(self._line.comes_back_at())

    def played(self, offset: int, underruns: int) -> None:
        """Take the client's word for how far it has got."""
        self.ledger.correct(offset, self._loop.time())
        self.timeline.notes["client_underruns"] = underruns
        self._is_reported = True
        if self._mark_first_audio():
            self.timeline.notes["first_audio_reported"] = True
        if self.heard != self._shown_as_heard:
            self._shown_as_heard = self.heard
            self._line.emit(events.ReplyHeard(self.item_id, self.heard))

    def _mark_first_audio(self) -> bool:
        """Put first audio on the timeline, if it has been played and is not there yet."""
        offset = self.playout.first_audible
        if self.timeline.first_audio is not None or offset is None:
            return False
        moment = self.ledger.time_of(offset)
        if moment is None or self.ledger.played(self._loop.time()) <= offset:
            return False
        arrived = sent = self.playout.could_start_at
        if (round_trip_s := self._line.round_trip_s()) is not None:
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
    def has_asked(self) -> bool:
        """Whether the last sentence that the user has heard, or all but heard, is a question."""
        said = self.ledger.alignment.text_before(self.ledger.position(self._loop.time()) + EARLY_ANSWER)
        return re.search(r"[?？][^.!?。！？]*$", said) is not None

    @property
    def just_played(self) -> str:
        position, script = self.ledger.position(self._loop.time()), self.ledger.alignment
        return script.text_before(position + CALL_RATE)[len(script.text_before(position - ECHO_MEMORY)) :]

    def _buffered_s(self) -> float:
        unsent_s = (self.synthesis.track.length - self.playout.position) / CALL_RATE
        return unsent_s + max(0, self.ledger.runs_out_at - self._loop.time())

    # The playout's outlet

    def lead_s(self) -> float:
        return self._line.lead_s()

    def user_may_be_starting(self) -> bool:
        return self._line.ear.detector.stirring

    def send_audio(self, samples: Samples, after_gap: bool) -> None:
        self._line.emit(events.ReplyAudio(self.item_id, samples))
        self._line.ear.played(samples, after_gap, self._line.comes_back_at())

    def send_text(self, text: str) -> None:
        self._line.emit(events.ReplyText(self.item_id, text))
