"""What PyAudio and sounddevice share, as two bindings of PortAudio."""

import sys

LONGEST_DELAY_S = 1.0


def install_hint() -> str:
    if sys.platform == "linux":
        return (
            "run `sudo apt install libportaudio2 libasound2-plugins` (Debian, Ubuntu), "
            "`sudo dnf install portaudio` (Fedora) or `sudo pacman -S portaudio` (Arch)"
        )
    if sys.platform == "darwin":
        return "run `brew install portaudio`"
    return "run `pip install --force-reinstall sounddevice`, whose wheel carries it"


def output_delay(dac_time: float, current_time: float, nominal_s: float) -> float:
    """Some drivers leave the callback's times at zero, or take them from different clocks."""
    delay_s = dac_time - current_time
    return delay_s if 0 < delay_s < LONGEST_DELAY_S else nominal_s
