"""WebRTC's echo canceller, AEC3."""

from pywebrtc_audio import EchoCanceller

from antiphon.audio.pcm import LISTEN_RATE, Samples


class Canceller:
    """Removes what a loudspeaker played from what the microphone beside it heard."""

    def __init__(self, rate: int = LISTEN_RATE) -> None:
        self._aec = EchoCanceller(rate)

    def process(self, heard: Samples, played: Samples) -> Samples:
        """Take the same whole number of 10 ms frames of each. The result lags `heard` by 8 ms.

        A sound must come in `played` before its echo comes in `heard`, by at most about 400 ms.
        """
        return self._aec.process(heard, played)
