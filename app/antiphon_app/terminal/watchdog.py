"""Notices what no library reports: a device that has gone, a denied microphone, a computer that slept."""

from collections import Counter

from antiphon.audio.pcm import Samples
from antiphon_app.terminal.errors import CallError, DeviceError
from antiphon_app.terminal.sound.hardware import Hardware, permission_fix
from antiphon_app.terminal.sound.interface import NOUNS, Device

TICK_S = 0.1
DEAD_AFTER_TICKS = 30  # ticks rather than seconds, so that a stall of our own is not blamed on a device
ASLEEP_AFTER_S = 8.0
ZEROS_S = 3


class Watchdog:
    def __init__(self, hardware: Hardware, now: float) -> None:
        self._devices = hardware.microphone, hardware.loudspeaker
        self._idle_ticks: Counter[Device] = Counter()
        self._last_tick = now
        self._zeros: int | None = 0  # none once the microphone has proved itself, or the user has been told

    def saw(self, device: Device) -> None:
        self._idle_ticks[device] = 0

    def check_signal(self, heard: Samples) -> str | None:
        """A notice, once. Zeros after the first sound are only a headset's noise gate."""
        if self._zeros is None:
            return None
        self._zeros = None if heard.any() else self._zeros + len(heard)
        if self._zeros is None or self._zeros < ZEROS_S * self._devices[0].rate:
            return None
        self._zeros = None
        return f"The microphone gives only silence; {permission_fix()}."

    def tick(self, now: float) -> None:
        """`now` is the time of day, since the monotonic clock stops during sleep on most systems."""
        gap_s, self._last_tick = now - self._last_tick, now
        if gap_s > ASLEEP_AFTER_S:
            raise CallError("the call ended because the computer slept; run `antiphon talk` again")
        self._idle_ticks.update(self._devices)
        for device in self._devices:
            if self._idle_ticks[device] > DEAD_AFTER_TICKS:
                raise DeviceError(
                    f"the {NOUNS[device.direction]} {device.name!r} has stopped; "
                    f"plug it in again, or choose another with --{device.direction}"
                )
