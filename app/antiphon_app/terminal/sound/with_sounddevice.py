"""sounddevice, which needs no compiler."""

from collections.abc import Callable
from typing import Any

import sounddevice

from antiphon_app.terminal.sound.interface import NOUNS, Capture, Device, Render, Stream
from antiphon_app.terminal.sound.portaudio import output_delay


class SoundDeviceLibrary:
    name = "sounddevice"

    def devices(self) -> list[Device]:
        return [
            Device(
                direction,
                info["index"],
                info["name"],
                sounddevice.query_hostapis(info["hostapi"])["name"],
                round(info["default_samplerate"]),
                channels,
                is_default=info["index"] == sounddevice.default.device[direction],
            )
            for info in sounddevice.query_devices()
            for direction in NOUNS
            if (channels := info[f"max_{direction}_channels"])
        ]

    def record(self, device: Device, channels: int, capture: Capture) -> Stream:
        return _start(sounddevice.RawInputStream, device, channels, lambda data, *_: capture(bytes(data)))

    def play(self, device: Device, channels: int, render: Render) -> Stream:
        nominal_s = sounddevice.query_devices(device.index)["default_low_output_latency"]

        def callback(buffer: memoryview, frames: int, time: Any, _: object) -> None:
            buffer[:] = render(frames, output_delay(time.outputBufferDacTime, time.currentTime, nominal_s))

        return _start(sounddevice.RawOutputStream, device, channels, callback)


def _start(kind: Any, device: Device, channels: int, callback: Callable[..., None]) -> Stream:
    try:
        stream = kind(device.rate, device.block, device.index, channels, "float32", "low", callback=callback)
        stream.start()
    except sounddevice.PortAudioError as error:
        raise OSError(str(error.args[0]).rpartition(": ")[2]) from None
    started: Stream = stream
    return started
