"""Sends a call's replies to its transport, and keeps the echo canceller told of what is playing."""

import asyncio
from collections.abc import Callable

from antiphon.audio.pcm import Samples
from antiphon.events import ReplyAudio
from antiphon.listen.audio_input import AudioInput
from antiphon.transport.protocol import Transport, TransportCapabilities

SHORTEST_LEAD_S = 0.06
LONGEST_LEAD_S = 0.4
UNDERRUN_MARGIN_S = 0.03


class AudioOutput:
    def __init__(self, transport: Transport, audio_input: AudioInput, is_crowded: Callable[[], bool]) -> None:
        self._is_crowded = is_crowded
        self.input = audio_input
        self._transport = transport

    @property
    def capabilities(self) -> TransportCapabilities:
        return self._transport.capabilities

    def send(self, item_id: str, samples: Samples, after_gap: bool) -> None:
        self._transport.send_audio(ReplyAudio(item_id, samples))
        self.input.played(samples, after_gap, self.comes_back_at())

    def pause(self, item_id: str) -> None:
        """A transport that cannot pause plays out what it has."""
        if self.capabilities.can_pause:
            self._transport.flush(item_id, may_resume=True)
            self.input.playback_dropped(self.comes_back_at())

    def flush(self, item_id: str) -> None:
        self._transport.flush(item_id, may_resume=False)
        if self.capabilities.can_pause:  # from any other, there is no telling when the sound stops
            self.input.playback_dropped(self.comes_back_at())

    def round_trip_s(self) -> float | None:
        return self._transport.round_trip_s()

    def comes_back_at(self) -> float:
        """When the microphone's stream will show what the loudspeaker does on a message sent now."""
        return asyncio.get_running_loop().time() + (self.round_trip_s() or 0)

    def lead_s(self) -> float:
        """How far ahead of playback to send audio."""
        if self.capabilities.lead_s is not None:
            return self.capabilities.lead_s
        # The microphone's packets cross the same network and event loop, so their jitter stands for ours.
        return min(max(SHORTEST_LEAD_S, UNDERRUN_MARGIN_S + self.input.clock.jitter_s), LONGEST_LEAD_S)

    def packets_at_once(self) -> int:
        """Longer messages are cheaper, but a caller who cannot pause hears all that they were sent."""
        if not self._is_crowded():
            return 1
        return 5 if self.capabilities.can_pause else 2
