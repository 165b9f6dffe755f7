"""The way back to the caller, shared by all of a call's replies."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from antiphon.events import Event
from antiphon.listen.audio_input import AudioInput

SHORTEST_LEAD_S = 0.06
LONGEST_LEAD_S = 0.4
COOPERATIVE_LEAD_S = 1.0
UNDERRUN_MARGIN_S = 0.03


@dataclass
class AudioOutput:
    ear: AudioInput
    emit: Callable[[Event], None]
    round_trip_s: Callable[[], float | None]
    cooperative: bool = False  # the client stops when told to, and reports how far it has played

    def comes_back_at(self) -> float:
        """When the microphone's stream will show what the loudspeaker does on a message sent now."""
        return asyncio.get_running_loop().time() + (self.round_trip_s() or 0)

    def lead_s(self) -> float:
        """The microphone's packets cross the same network and event loop, so their jitter stands for ours."""
        if self.cooperative:
            return COOPERATIVE_LEAD_S
        return min(max(SHORTEST_LEAD_S, UNDERRUN_MARGIN_S + self.ear.clock.jitter_s), LONGEST_LEAD_S)
