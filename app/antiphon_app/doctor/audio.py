"""Checks PortAudio, and opens each device to see that audio really moves."""

import threading
from collections.abc import Iterator

from antiphon.audio.pcm import Samples, silence
from antiphon_app.doctor.finding import Finding, Verdict
from antiphon_app.terminal.errors import DeviceError
from antiphon_app.terminal.sound.choice import choose_device, load_library
from antiphon_app.terminal.sound.hardware import permission_fix, playing, recording
from antiphon_app.terminal.sound.interface import NOUNS, AudioLibrary, Device

PATIENCE_S = 3.0


def check_audio(
    library_name: str | None, microphone: str | None, loudspeaker: str | None
) -> Iterator[Finding]:
    try:
        library = load_library(library_name)
    except DeviceError as error:
        yield Finding(Verdict.FAILED, "PortAudio", str(error))
        return
    yield Finding(Verdict.OK, "PortAudio", f"through {library.name}")
    tests = (_try_microphone, microphone), (_try_loudspeaker, loudspeaker)
    for (direction, noun), (test, wanted) in zip(NOUNS.items(), tests, strict=True):
        try:
            device = choose_device(library.devices(), direction, wanted)
            test(library, device)
        except DeviceError as error:
            yield Finding(Verdict.FAILED, noun, str(error))
        else:
            yield Finding(Verdict.OK, noun, f"{device.name} ({device.system}, {device.rate} Hz)")


def _try_microphone(library: AudioLibrary, device: Device) -> None:
    running, sound = threading.Event(), threading.Event()

    def capture(samples: Samples) -> None:
        running.set()
        if samples.any():
            sound.set()

    with recording(library, device, capture):
        sound.wait(PATIENCE_S)
    if not running.is_set():
        raise _stalled(device)
    if not sound.is_set():
        raise DeviceError(f"{device.name!r} gives only silence; {permission_fix()}")


def _try_loudspeaker(library: AudioLibrary, device: Device) -> None:
    running = threading.Event()

    def render(frames: int, _: float) -> Samples:
        running.set()
        return silence(frames)

    with playing(library, device, render):
        if not running.wait(PATIENCE_S):
            raise _stalled(device)


def _stalled(device: Device) -> DeviceError:
    return DeviceError(
        f"{device.name!r} moves no audio; plug it in again, or choose another with --{device.direction}"
    )
