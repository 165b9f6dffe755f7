"""Chooses the audio library, and the devices in it."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path

from antiphon_app.terminal.errors import DeviceError
from antiphon_app.terminal.sound.interface import NOUNS, AudioLibrary, Device, Direction
from antiphon_app.terminal.sound.portaudio import install_hint


def load_library(name: str | None = None) -> AudioLibrary:
    """PyAudio if it is installed, and otherwise sounddevice, unless `name` insists on one."""
    if name is None:
        with suppress(DeviceError):
            return load_library("pyaudio")
    try:
        if name == "pyaudio":
            with redirect_stdout(io.StringIO()):  # PyAudio prints a line when PortAudio is missing
                from antiphon_app.terminal.sound.with_pyaudio import PyAudioLibrary

            return PyAudioLibrary()
        from antiphon_app.terminal.sound.with_sounddevice import SoundDeviceLibrary

        return SoundDeviceLibrary()
    except ModuleNotFoundError as error:
        raise DeviceError(f"{error.name} is not installed; run `pip install {error.name}`") from None
    except (ImportError, OSError):
        raise DeviceError(f"the PortAudio library is missing; {install_hint()}") from None
    except Exception as error:  # sounddevice's own error type, raised while it is being imported
        raise DeviceError(f"PortAudio cannot start ({error}); restart the system's sound service") from None


def choose_device(devices: list[Device], direction: Direction, wanted: str | None) -> Device:
    """`wanted` is a number from the list, a name, or part of one."""
    noun, found = NOUNS[direction], [device for device in devices if device.direction == direction]
    if not found:
        raise DeviceError(f"no {noun} was found; connect one, or run this on a computer that has one")
    if wanted is None:
        return next((device for device in found if device.is_default), found[0])
    if wanted.isdecimal():
        found = [device for device in found if device.index == int(wanted)]
    else:
        found = [device for device in found if wanted.casefold() in device.name.casefold()]
        found = [device for device in found if wanted.casefold() == device.name.casefold()] or found
    # Windows lists a device once for each of its audio systems, and the oldest cuts names short.
    if not found or not all(device.name.startswith(found[0].name) for device in found):
        problem = f"matches {len(found)} {noun}s" if found else f"matches no {noun}"
        raise DeviceError(
            f"--{direction} {wanted!r} {problem}; give a number from `antiphon talk --list-devices`"
        )
    return found[0]


@contextmanager
def hushed_drivers() -> Iterator[None]:
    """ALSA, JACK and PortAudio chatter on descriptor 2, so Python's standard error moves to a copy of it."""
    if sys.platform == "win32":
        yield
        return
    usual = sys.stderr, sys.__stderr__
    with os.fdopen(os.dup(2), "w", buffering=1, encoding=sys.stderr.encoding, errors="replace") as copy:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        sys.stderr = sys.__stderr__ = copy  # type: ignore[misc]  # the live view draws on the second
        try:
            yield
        finally:
            os.dup2(copy.fileno(), 2)
            sys.stderr, sys.__stderr__ = usual  # type: ignore[misc]
