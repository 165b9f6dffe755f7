"""Takes RTP packets from aiortc or aiortp as they arrive, in place of the library's jitter buffer.

Those buffers hold every packet for 80 ms, and far longer after a loss, and have no public setting for that.
pyproject.toml caps both libraries at the tested versions.
"""

import time
from collections.abc import Callable
from typing import Any

from antiphon.errors import ConfigError
from antiphon.transport.reception import Reception


class _Tap:
    def __init__(self, receive: Callable[[int, int, bytes], None], rate: int, nothing: object) -> None:
        self.reception = Reception()
        self._rate = rate
        self._receive = receive
        self._nothing = nothing  # how the library says that no frame is ready

    def add(self, packet: Any, retransmitted: bool = False) -> tuple[bool, object]:
        self.reception.count(packet.sequence_number)
        self.reception.arrived(packet.timestamp / self._rate, time.monotonic())
        self._receive(packet.payload_type, packet.timestamp, packet.payload)
        return False, self._nothing

    def reset(self) -> None:
        """It holds nothing."""

    def mark_non_media(self, sequence_number: int) -> None:
        self.reception.count(sequence_number)


def tap_aiortc(receiver: object, receive: Callable[[int, int, bytes], None], rate: int) -> Reception:
    """`receive` is given each packet's payload type, timestamp and payload."""
    replace_private(receiver, "_RTCRtpReceiver__jitter_buffer", tap := _Tap(receive, rate, []))
    return tap.reception


def tap_aiortp(session: object, receive: Callable[[int, int, bytes], None], rate: int) -> Reception:
    replace_private(session, "_jitter_buffer", tap := _Tap(receive, rate, None))
    return tap.reception


def replace_private(holder: object, name: str, value: object) -> None:
    if not hasattr(holder, name):
        raise ConfigError(f"a library has changed, and lacks {name}; run `pip install -c constraints.txt .`")
    setattr(holder, name, value)
