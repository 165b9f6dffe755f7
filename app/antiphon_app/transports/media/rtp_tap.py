"""Takes RTP packets from aiortc or aiortp as they arrive, in place of the library's jitter buffer.

Those buffers hold every packet for 80 ms, and far longer after a loss, and have no public setting for that.
pyproject.toml caps both libraries at the tested versions.
"""

from collections.abc import Callable
from typing import Any

from antiphon.errors import ConfigError


class _Tap:
    def __init__(self, receive: Callable[[int, int, bytes], None], nothing: object) -> None:
        self._receive = receive
        self._nothing = nothing  # how the library says that no frame is ready

    def add(self, packet: Any, retransmitted: bool = False) -> tuple[bool, object]:
        self._receive(packet.payload_type, packet.timestamp, packet.payload)
        return False, self._nothing

    def reset(self) -> None:
        """It holds nothing."""

    def mark_non_media(self, sequence_number: int) -> None:
        """Gaps are found by their timestamps."""


def tap_aiortc(receiver: object, receive: Callable[[int, int, bytes], None]) -> None:
    """`receive` is given each packet's payload type, timestamp and payload."""
    replace_private(receiver, "_RTCRtpReceiver__jitter_buffer", _Tap(receive, []))


def tap_aiortp(session: object, receive: Callable[[int, int, bytes], None]) -> None:
    replace_private(session, "_jitter_buffer", _Tap(receive, None))


def replace_private(holder: object, name: str, value: object) -> None:
    if not hasattr(holder, name):
        raise ConfigError(f"a library has changed, and lacks {name}; run `pip install -c constraints.txt .`")
    setattr(holder, name, value)
