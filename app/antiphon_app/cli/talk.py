"""`antiphon talk`"""

import gc
import os
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import chain
from typing import get_args

from pydantic import SecretStr
from yarl import URL

from antiphon.audio.pcm import silence
from antiphon.printable import printable
from antiphon.settings import Settings
from antiphon.settings.tools import Builtin
from antiphon.text_files import decode_text
from antiphon_app.terminal.dialling import call_url, without_secrets
from antiphon_app.terminal.errors import DeviceError
from antiphon_app.terminal.own_server import own_server
from antiphon_app.terminal.phone import Phone
from antiphon_app.terminal.plain import print_call
from antiphon_app.terminal.sound.choice import hushed_drivers, load_library
from antiphon_app.terminal.sound.hardware import Hardware, choose_hardware, playing, recording
from antiphon_app.terminal.sound.interface import NOUNS, AudioLibrary
from antiphon_app.terminal.typed import hold_typed_call


def run(args: Namespace, settings: Settings) -> None:
    url = call_url(args.url) if args.url else None
    with hushed_drivers():
        if args.list_devices:
            _list_devices(load_library(args.audio_library))
            return
        try:
            hardware = choose_hardware(load_library(args.audio_library), args.input, args.output)
            if url is None:
                _try_devices(hardware)
        except DeviceError as error:
            if args.input or args.output or args.audio_library:
                raise
            _type_instead(error, url, settings)
            return
        with _server(url, settings) as (address, key):
            phone = Phone(hardware, address, key, args.half_duplex)
            if args.push_to_talk:
                phone.call.toggle_push_to_talk()
            _hold_call(phone, without_secrets(url) if url else "on this computer")


def _server(url: URL | None, settings: Settings) -> AbstractContextManager[tuple[URL, SecretStr | None]]:
    if url:
        return nullcontext((url, settings.server.api_key))
    print("Loading the models...", file=sys.stderr)
    if settings.tools.builtin is None and not settings.tools.mcp:  # whose names might clash
        settings = settings.model_copy(
            update={"tools": settings.tools.model_copy(update={"builtin": get_args(Builtin)})}
        )
    return own_server(settings)


def _type_instead(error: DeviceError, url: URL | None, settings: Settings) -> None:
    """Raises `error` if there is nothing to read either."""
    lines = _typed_lines()
    if not (sys.stdin and sys.stdin.isatty()):
        if (first := next(lines, None)) is None:
            raise error
        lines = chain([first], lines)
    with _server(url, settings) as (address, key):
        print(f"This call is typed, and Ctrl-D ends it. To speak: {error}", file=sys.stderr)
        hold_typed_call(address, key, lines)


def _typed_lines() -> Iterator[str]:
    with suppress(OSError):
        for line in sys.stdin.buffer if sys.stdin else ():
            if text := decode_text(line).strip():
                yield text


def _hold_call(phone: Phone, server: str) -> None:
    stop, view = threading.Event(), None
    if sys.stdin and sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty():
        from antiphon_app.terminal.view import LiveView

        view = LiveView(phone, server, stop)
    # The devices' callbacks need the GIL every 10 ms, whatever is being drawn or collected.
    sys.setswitchinterval(0.001)
    gc.freeze()
    with phone:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        if view:
            view.run(mouse=False)  # the terminal's own selection keeps working
        else:
            try:
                print_call(phone, stop)
            except BrokenPipeError:  # as after `| head`; Python would try to flush again as it exits
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _try_devices(hardware: Hardware) -> None:
    """So that a device that will not open is reported before a long download."""
    with (
        playing(hardware.library, hardware.loudspeaker, lambda frames, _: silence(frames)),
        recording(hardware.library, hardware.microphone, lambda _: None),
    ):
        pass


def _list_devices(library: AudioLibrary) -> None:
    devices = library.devices()
    for direction, noun in NOUNS.items():
        print(f"{noun.title()}s (--{direction}), through {library.name}:")
        lines = [
            f"{'*' if d.is_default else ' '}{d.index:3}  {printable(d.name)} ({d.system}, {d.rate} Hz)"
            for d in devices
            if d.direction == direction
        ]
        print("\n".join(lines) or "  none")
