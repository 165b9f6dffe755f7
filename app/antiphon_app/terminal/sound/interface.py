"""All that the client needs from an audio library."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

Direction = Literal["input", "output"]
NOUNS: dict[Direction, str] = {"input": "microphone", "output": "loudspeaker"}

# Both run on the device's own thread, with interleaved 32-bit floats.
Capture = Callable[[bytes], None]
Render = Callable[[int, float], bytes]  # (frames wanted, seconds until the first is heard)


@dataclass(frozen=True)
class Device:
    direction: Direction
    index: int
    name: str
    system: str  # ALSA, Core Audio, WASAPI and so on
    rate: int
    channels: int
    is_default: bool = False

    @property
    def block(self) -> int:
        """Frames in one callback."""
        return self.rate // 100


class Stream(Protocol):
    def close(self) -> None: ...


class AudioLibrary(Protocol):
    """Streams run at the device's own rate, from the moment they are opened. A refusal is an OSError."""

    name: str

    def devices(self) -> list[Device]: ...

    def record(self, device: Device, channels: int, capture: Capture) -> Stream: ...

    def play(self, device: Device, channels: int, render: Render) -> Stream: ...
