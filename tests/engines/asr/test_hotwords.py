import pytest

from antiphon.audio.pcm import silence
from antiphon.engines.asr.hotwords import CheckedHotwords
from antiphon.engines.protocols import Transcript
from antiphon.engines.runtime.job import current_job


class Suggestible:
    def __init__(self, prompted, plain):
        self.texts = {True: prompted, False: plain}

    async def transcribe(self, audio, prefix=""):
        return Transcript(self.texts[current_job().uses_hotwords])


@pytest.mark.parametrize(
    ("prompted", "plain", "kept"),
    [
        ("Siobhan, Kubernetes.", "", ""),
        ("Kubernetes.", "Ha ha.", "Ha ha."),
        ("Siobhan.", "Shivon.", "Siobhan."),
        ("Please put me through to Siobhan.", "", "Please put me through to Siobhan."),
        ("", "Anything.", ""),
    ],
)
async def test_hotwords_alone_stand_only_if_something_like_them_was_said(prompted, plain, kept):
    asr = CheckedHotwords(Suggestible(prompted, plain), ["Siobhan", "Kubernetes"])
    assert (await asr.transcribe(silence(16_000))).text == kept
