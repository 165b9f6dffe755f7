import builtins
import os
import sys

import numpy as np
import pytest

from antiphon_app.terminal.errors import CallError, DeviceError
from antiphon_app.terminal.sound.choice import choose_device, hushed_drivers, load_library
from antiphon_app.terminal.sound.hardware import choose_hardware
from antiphon_app.terminal.sound.interface import Device
from antiphon_app.terminal.watchdog import Watchdog
from tests.terminal.fakes import FakeLibrary

NAMES = ["USB Headset (Jabra Ev", "Built-in", "Built-in Array", "USB Headset (Jabra Evolve)", "USB Camera"]
DEVICES = [Device("input", n, name, "", 48_000, 1, is_default=n == 2) for n, name in enumerate(NAMES)]


@pytest.mark.parametrize(
    ("wanted", "index"), [(None, 2), ("4", 4), ("camera", 4), ("built-in", 1), ("jabra", 0)]
)
def test_a_device_is_chosen_by_number_name_or_part_of_a_name(wanted, index):
    assert choose_device(DEVICES, "input", wanted).index == index


@pytest.mark.parametrize(("wanted", "message"), [("9", "no microphone"), ("usb", "3 microphones")])
def test_an_unclear_choice_points_to_the_list(wanted, message):
    with pytest.raises(DeviceError, match=f"matches {message}.*--list-devices"):
        choose_device(DEVICES, "input", wanted)


def test_a_computer_with_no_loudspeaker_is_told_so():
    with pytest.raises(DeviceError, match="no loudspeaker was found"):
        choose_device(DEVICES, "output", None)


@pytest.mark.parametrize(("platform", "fix"), [("linux", "apt install libportaudio2"), ("darwin", "brew")])
def test_without_portaudio_the_error_says_what_to_install(monkeypatch, platform, fix):
    real_import = builtins.__import__

    def without_portaudio(name, *rest):
        if name.endswith("with_pyaudio"):
            raise ModuleNotFoundError(name="pyaudio")
        if name.endswith("with_sounddevice"):
            raise OSError("PortAudio library not found")
        return real_import(name, *rest)

    with monkeypatch.context() as patch, pytest.raises(DeviceError, match=fix):
        patch.setattr(builtins, "__import__", without_portaudio)
        patch.setattr(sys, "platform", platform)
        load_library()


@pytest.mark.skipif(sys.platform == "win32", reason="its drivers are quiet")
def test_drivers_are_hushed_but_python_is_not(capfd):
    with hushed_drivers():
        os.write(2, b"ALSA lib noise\n")
        print("ours", file=sys.stderr)
    os.write(2, b"after\n")
    assert capfd.readouterr().err == "ours\nafter\n"


@pytest.fixture
def watchdog():
    return Watchdog(choose_hardware(FakeLibrary(), None, None), now=0)


def test_three_seconds_of_zeros_give_the_permission_fix_once(watchdog, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    notices = [watchdog.check_signal(np.zeros(44_100, np.float32)) for _ in range(8)]
    assert [bool(notice) for notice in notices] == [False, False, True, *[False] * 5]
    assert "Privacy & Security > Microphone" in notices[2]


def test_zeros_from_a_noise_gate_are_no_fault(watchdog):
    watchdog.check_signal(np.full(441, 1e-4, np.float32))
    assert watchdog.check_signal(np.zeros(441_000, np.float32)) is None


def test_waking_from_sleep_ends_the_call_and_a_short_stall_does_not(watchdog):
    watchdog.tick(4)
    with pytest.raises(CallError, match="slept"):
        watchdog.tick(600)
