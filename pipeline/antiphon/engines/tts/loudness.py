"""One level for every voice, so that a fallback is no louder than the voice that it stands in for."""

import math

from antiphon.audio.pcm import Samples, level_db

CALIBRATION = "One, 2, 3, 45 and 678."  # every language can read numbers
LEVEL_DB = -24  # without noise; real speech comes out about 2 dB louder
MOST_GAIN = 8


def gain_for(calibration: Samples) -> float:
    """`calibration` is the voice's reading of CALIBRATION."""
    if not len(calibration):
        return 1
    return min(math.pow(10, (LEVEL_DB - level_db(calibration)) / 20), MOST_GAIN)
