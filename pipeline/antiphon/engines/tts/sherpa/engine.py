"""sherpa-onnx: a light CPU voice on a runtime of its own, which suits a fallback."""

import json
import subprocess
import sys
from collections.abc import AsyncGenerator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import onnx

from antiphon.audio import shaping
from antiphon.engines.capabilities import VoiceTraits, embedded
from antiphon.engines.protocols import Speech, Tts
from antiphon.engines.runtime.job import current_job
from antiphon.engines.runtime.opening import Opened, Resources, in_thread
from antiphon.engines.runtime.scheduler import Scheduler
from antiphon.engines.runtime.store import ModelStore, Source
from antiphon.engines.tts.shared.phonemes import UNSAFE
from antiphon.engines.tts.shared.piper_voices import VoiceSource, languages_of, read_config
from antiphon.engines.tts.shared.whole_phrases import LONGEST_ON_A_CPU, in_turn
from antiphon.errors import EngineError, ModelError
from antiphon.settings import DEFAULT_VOICE, TtsSettings

MODEL_MODULE = "antiphon.engines.tts.sherpa.model"
KINDS = "name a Piper voice or one of sherpa-onnx's VITS models"


def fetch_sherpa(settings: TtsSettings, store: ModelStore) -> Path:
    if not find_spec("sherpa_onnx"):
        raise ModelError('tts.engine: sherpa is not installed; run `pip install ".[sherpa]"` in the clone')
    voice = VoiceSource(settings.voice or DEFAULT_VOICE)

    def build(folder: Path) -> None:
        config = _copy(voice, folder) if voice.has_file("tokens.txt") else _convert(voice, folder)
        (folder / "voice.json").write_text(json.dumps(config))
        (folder / "voice.json").write_text(json.dumps(config | {"gain": _try_out(folder, voice.source)}))

    return store.prepare("sherpa-1", voice.source, build, voice.variant)


async def open_sherpa(settings: TtsSettings, resources: Resources) -> Opened[Tts]:
    tts = await in_thread(
        lambda: SherpaTts(fetch_sherpa(settings, resources.store), settings, resources.scheduler)
    )
    return Opened(tts, tts.traits.voice, "cpu", embedded(voice=tts.traits))


class SherpaTts:
    def __init__(self, folder: Path, settings: TtsSettings, scheduler: Scheduler) -> None:
        from antiphon.engines.tts.sherpa.model import SherpaModel

        self._model = SherpaModel(folder)
        self._speed, self._scheduler = settings.speed, scheduler
        config = self._model.config
        self._speakers: dict[str, int] = config.get("speaker_id_map") or {}
        self.traits = VoiceTraits(
            settings.voice or DEFAULT_VOICE,
            frozenset(self._speakers),
            languages_of(config),
            changes_speed=True,
        )

    async def stream(self, text: str, context: str = "") -> AsyncGenerator[Speech, None]:
        voicing = current_job().voicing
        speed = self._speed * voicing.speed
        render = partial(self._render, self._speakers.get(voicing.voice or ""), speed)
        async for speech in in_turn(UNSAFE.sub(" ", text), LONGEST_ON_A_CPU, render, speed):
            yield speech

    async def _render(self, speaker: int | None, speed: float, text: str) -> Speech:
        try:
            samples = await self._scheduler.run(partial(self._model.say, text, speaker, speed))
        except (RuntimeError, ValueError) as error:
            raise EngineError(f"tts: the voice failed ({type(error).__name__}); check tts.voice") from error
        return Speech(shaping.amplify(samples, self._model.config["gain"]), self._model.rate)


def _convert(voice: VoiceSource, folder: Path) -> dict[str, Any]:
    """sherpa-onnx wants a Piper voice's settings inside its graph, and its phonemes in a list."""
    graph, config_file = voice.fetch()
    config = read_config(config_file, voice.speaker)
    if config.get("phoneme_type", "espeak") != "espeak":
        raise ModelError(f"tts.voice: sherpa cannot read for '{voice.source.name}'; use tts.engine=embedded")
    model = onnx.load(graph)
    espeak_voice = config["espeak"]["voice"]
    facts = {
        "model_type": "vits",
        "comment": "piper",
        "language": espeak_voice,
        "voice": espeak_voice,
        "has_espeak": 1,
        "n_speakers": config["num_speakers"],
        "sample_rate": config["audio"]["sample_rate"],
    }
    onnx.helper.set_model_props(model, {key: str(value) for key, value in facts.items()})
    onnx.save(model, folder / "model.onnx")
    tokens = [f"{symbol} {ids[0]}\n" for symbol, ids in config["phoneme_id_map"].items() if len(symbol) == 1]
    (folder / "tokens.txt").write_text("".join(tokens), "utf-8")
    return config


def _copy(voice: VoiceSource, folder: Path) -> dict[str, Any]:
    """A VITS model as sherpa-onnx publishes them. Its settings are given in Piper's terms."""
    source = voice.source
    files = [file for file in source.files() if "/" not in file]
    graphs = sorted((file for file in files if file.endswith(".onnx")), key=len)  # not the .int8.onnx
    if not graphs:
        raise ModelError(f"tts.voice: '{source.name}' holds no .onnx file; copy the whole model")
    source.copy(graphs[0], folder / "model.onnx")
    for file in files:
        if file in ("tokens.txt", "lexicon.txt") or file.endswith(".fst"):
            source.copy(file, folder / file)
    if f"{graphs[0]}.json" in files:
        return read_config(source.fetch(f"{graphs[0]}.json"), voice.speaker)
    facts = {fact.key: fact.value for fact in onnx.load(folder / "model.onnx").metadata_props}
    if not facts.get("voice") and "lexicon.txt" not in files:
        raise ModelError(
            f"tts.voice: '{source.name}' has no lexicon.txt, and names no espeak-ng voice; {KINDS}"
        )
    speakers = {str(number): number for number in range(max(int(facts.get("n_speakers", 1)), 1))}
    if voice.speaker and voice.speaker not in speakers:
        raise ModelError(f"tts.voice: after the # put a speaker's number, from 0 to {len(speakers) - 1}")
    return {
        "espeak": {"voice": facts.get("voice")},
        "speaker_id_map": speakers if len(speakers) > 1 else {},
        "default_speaker_id": speakers.get(voice.speaker, 0),
    }


def _try_out(folder: Path, source: Source) -> float:
    """The voice's gain. It is measured in another process, which sherpa-onnx ends if it dislikes a model."""
    trial = subprocess.run(
        [sys.executable, "-m", MODEL_MODULE, folder], capture_output=True, text=True, errors="replace"
    )
    if trial.returncode:
        reason = trial.stderr.strip().rpartition("\n")[2][-160:]
        raise ModelError(f"tts.voice: sherpa-onnx cannot use '{source.name}' ({reason}); {KINDS}")
    return float(trial.stdout.split()[-1])
