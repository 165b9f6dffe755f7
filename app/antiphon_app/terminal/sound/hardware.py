"""The chosen microphone and loudspeaker, as mono streams."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np

from antiphon.audio.pcm import Samples
from antiphon_app.terminal.errors import DeviceError
from antiphon_app.terminal.sound.choice import choose_device
from antiphon_app.terminal.sound.interface import NOUNS, AudioLibrary, Device, Stream

CLOSE_WITHIN_S = 1.0


@dataclass(frozen=True)
class Hardware:
    library: AudioLibrary
    microphone: Device
    loudspeaker: Device


def choose_hardware(library: AudioLibrary, microphone: str | None, loudspeaker: str | None) -> Hardware:
    devices = library.devices()
    return Hardware(
        library, choose_device(devices, "input", microphone), choose_device(devices, "output", loudspeaker)
    )


@contextmanager
def recording(library: AudioLibrary, device: Device, capture: Callable[[Samples], None]) -> Iterator[None]:
    def start(channels: int) -> Stream:
        def mix_down(data: bytes) -> None:
            capture(np.frombuffer(data, np.float32).reshape(-1, channels).mean(axis=1))

        return library.record(device, channels, mix_down)

    with _running(device, start):
        yield


@contextmanager
def playing(library: AudioLibrary, device: Device, render: Callable[[int, float], Samples]) -> Iterator[None]:
    def start(channels: int) -> Stream:
        return library.play(device, channels, lambda *wanted: render(*wanted).repeat(channels).tobytes())

    with _running(device, start):
        yield


def permission_fix() -> str:
    """A system that denies the microphone does not say so: it delivers zeros."""
    fixes = {
        "darwin": "allow your terminal in System Settings > Privacy & Security > Microphone, and restart it",
        "win32": "let desktop apps use it in Settings > Privacy & security > Microphone",
    }
    return fixes.get(sys.platform, "unmute it in the sound settings") + ", or choose another with --input"


@contextmanager
def _running(device: Device, start: Callable[[int], Stream]) -> Iterator[None]:
    stream = _open(device, start)
    try:
        yield
    finally:
        # A driver whose device has gone may never return.
        closing = threading.Thread(target=_close, args=[stream], name="antiphon-closing", daemon=True)
        closing.start()
        closing.join(CLOSE_WITHIN_S)


def _open(device: Device, start: Callable[[int], Stream]) -> Stream:
    for channels in sorted({1, min(2, device.channels), device.channels}):  # some hardware has no mono
        try:
            return start(channels)
        except OSError as error:
            reason = error.strerror or error
    raise DeviceError(
        f"cannot open the {NOUNS[device.direction]} {device.name!r} ({reason}); close the program that "
        f"holds it, or give --{device.direction} another from `antiphon talk --list-devices`"
    )


def _close(stream: Stream) -> None:
    with suppress(OSError):
        stream.close()
