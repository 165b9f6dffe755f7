"""A prepared voice in sherpa-onnx. Run as a program, it prints the gain for the voice in a folder."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import sherpa_onnx

from antiphon.audio.pcm import Samples, silence
from antiphon.audio.shaping import CALIBRATION, gain_for
from antiphon.engines.tts.shared import espeak


class SherpaModel:
    def __init__(self, folder: Path) -> None:
        self.config: dict[str, Any] = json.loads((folder / "voice.json").read_bytes())
        lexicon, scales = folder / "lexicon.txt", self.config.get("inference", {})
        vits = sherpa_onnx.OfflineTtsVitsModelConfig(
            model=str(folder / "model.onnx"),
            tokens=str(folder / "tokens.txt"),
            lexicon=str(lexicon) if lexicon.exists() else "",
        )
        vits.noise_scale = scales.get("noise_scale", vits.noise_scale)
        vits.noise_scale_w = scales.get("noise_w", vits.noise_scale_w)
        self._pace = 1 / scales.get("length_scale", 1)  # any speed but 1 would replace a length scale
        self._tts = sherpa_onnx.OfflineTts(
            sherpa_onnx.OfflineTtsConfig(
                sherpa_onnx.OfflineTtsModelConfig(vits),
                rule_fsts=",".join(map(str, sorted(folder.glob("*.fst")))),
            )
        )
        self.rate: int = self._tts.sample_rate
        self._espeak_voice = None if lexicon.exists() else self.config["espeak"]["voice"]
        self._symbols = {line[:1] for line in (folder / "tokens.txt").read_text("utf-8").splitlines()}

    def say(self, text: str, speaker: int | None = None, speed: float = 1) -> Samples:
        request = sherpa_onnx.GenerationConfig()
        request.sid = self.config["default_speaker_id"] if speaker is None else speaker
        request.speed, request.silence_scale = speed * self._pace, 1
        if self._espeak_voice:
            phonemes = espeak.transcribe(self._espeak_voice, text)
            if not (known := [ord(symbol) for symbol in phonemes if symbol in self._symbols]):
                return silence(0)
            request.phoneme_codepoints = [known]
        return np.asarray(self._tts.generate(text, request).samples, np.float32)


if __name__ == "__main__":
    print(gain_for(SherpaModel(Path(sys.argv[1])).say(CALIBRATION)))
