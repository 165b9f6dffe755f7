"""PyAudio, in callback mode."""

from collections.abc import Callable, Mapping
from typing import Any

import pyaudio

from antiphon_app.terminal.sound.interface import NOUNS, Capture, Device, Render, Stream
from antiphon_app.terminal.sound.portaudio import output_delay


class PyAudioLibrary:
    name = "PyAudio"

    def __init__(self) -> None:
        self._audio = (
            pyaudio.PyAudio()
        )  # never terminated, since that waits for ever on a driver that has hung

    def devices(self) -> list[Device]:
        default_system = self._audio.get_default_host_api_info()
        infos = map(self._audio.get_device_info_by_index, range(self._audio.get_device_count()))
        return [
            Device(
                direction,
                info["index"],
                info["name"],
                self._audio.get_host_api_info_by_index(info["hostApi"])["name"],
                round(info["defaultSampleRate"]),
                channels,
                is_default=info["index"] == default_system[f"default{direction.title()}Device"],
            )
            for info in infos
            for direction in NOUNS
            if (channels := info[f"max{direction.title()}Channels"])
        ]

    def record(self, device: Device, channels: int, capture: Capture) -> Stream:
        def callback(data: bytes, *_: object) -> tuple[None, int]:
            capture(data)
            return None, pyaudio.paContinue

        return self._open(device, channels, callback, input=True, input_device_index=device.index)

    def play(self, device: Device, channels: int, render: Render) -> Stream:
        nominal_s = self._audio.get_device_info_by_index(device.index)["defaultLowOutputLatency"]

        def callback(_: None, frames: int, time: Mapping[str, float], __: int) -> tuple[bytes, int]:
            delay_s = output_delay(time["output_buffer_dac_time"], time["current_time"], nominal_s)
            return render(frames, delay_s), pyaudio.paContinue

        return self._open(device, channels, callback, output=True, output_device_index=device.index)

    def _open(self, device: Device, channels: int, callback: Callable[..., Any], **direction: int) -> Stream:
        stream: Stream = self._audio.open(
            device.rate,
            channels,
            pyaudio.paFloat32,
            frames_per_buffer=device.block,
            stream_callback=callback,
            **direction,
        )
        return stream
