"""What a call needs from whatever carries it. Audio is mono at 24 kHz in both directions."""

from dataclasses import dataclass
from typing import Protocol

from antiphon.audio.pcm import Samples
from antiphon.events import Event, ReplyAudio
from antiphon.transport.reception import Reception


@dataclass(frozen=True)
class TransportCapabilities:
    """The defaults describe a plain line that carries nothing but audio."""

    lead_s: float | None = None  # how far ahead of playback it takes audio; unset: as little as jitter allows
    can_pause: bool = False  # a flush silences it at once, so a paused reply can resume from that point
    reports_playback: bool = False  # it says how far it has played
    carries_events: bool = False  # transcripts, captions and traces, as well as audio
    transfers: bool = False  # it is a TelephoneLine that can, as is the next
    sends_keys: bool = False


@dataclass(frozen=True)
class Reason:
    """Why a call was ended or held back, in words for its caller."""

    code: str
    message: str
    is_servers_doing: bool = False


HUNG_UP = Reason("hung_up", "The assistant ended the call.")
TRANSFERRED = Reason("transferred", "The call was passed on.")


class AudioSink(Protocol):
    """The side of a session that every transport uses."""

    async def hear(self, samples: Samples, received_at: float | None = None) -> None: ...


class Transport(Protocol):
    """Only `hang_up` may wait, so that a slow caller holds up nothing else."""

    @property
    def name(self) -> str:
        """For traces."""

    @property
    def capabilities(self) -> TransportCapabilities:
        """Read at every use, since a caller may declare more during the call."""

    def round_trip_s(self) -> float | None:
        """The time to the caller and back, if it is known."""

    def reception(self) -> Reception | None:
        """How its own packets arrived, if it evens them out before the session hears them."""

    def send_audio(self, audio: ReplyAudio) -> None: ...

    def flush(self, item_id: str, may_resume: bool) -> None:
        """Drops the audio that has been sent and not yet played, as far as the transport can."""

    def send_event(self, event: Event) -> None:
        """Called only if the transport carries events."""

    async def hang_up(self, reason: Reason | None) -> None:
        """Sends what is left and closes. There is no reason if the caller hung up first."""


class TelephoneLine(Protocol):
    """Each raises AntiphonError if the network refuses."""

    async def transfer(self, target: str) -> None: ...

    async def send_keys(self, keys: str) -> None: ...
