"""Smart Turn v3: hears from a voice's melody whether its turn is over."""

from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession

from antiphon.audio.mel import FRAMES_PER_SECOND, LogMel
from antiphon.audio.pcm import LISTEN_RATE, Samples
from antiphon.engines.runtime.onnx_session import open_session
from antiphon.engines.runtime.scheduler import Scheduler, Wider
from antiphon.engines.runtime.store import ModelStore, Source
from antiphon.errors import ModelError

SECONDS = 8
MOST_THREADS = 4


def fetch_turn_model(name: str, store: ModelStore) -> Path:
    source = Source(name, "turn.model")
    if source.local and source.local.is_file():
        return source.local

    def build(folder: Path) -> None:
        models = [file for file in source.files() if file.endswith(".onnx") and "gpu" not in file]
        if not models:
            raise ModelError(f"turn.model: '{name}' holds no .onnx file; name a Smart Turn v3 model")
        source.copy(max(models), folder / "model.onnx")  # the names carry the version

    return store.prepare("smart-turn-1", source, build) / "model.onnx"


class SmartTurn:
    def __init__(self, model: Path, scheduler: Scheduler) -> None:
        self._session = open_session(model)
        if [given.name for given in self._session.get_inputs()] != ["input_features"]:
            raise ModelError(f"turn.model: {model} is not a Smart Turn v3 model")
        self._log_mel = LogMel(80)
        self._scheduler = scheduler
        self._wide_threads = min(scheduler.cores, MOST_THREADS)
        self._wide_session = open_session(model, self._wide_threads)

    async def score(self, audio: Samples, text: str = "") -> float:
        wider = Wider(lambda: self._score(self._wide_session, audio), self._wide_threads)
        return await self._scheduler.run(lambda: self._score(self._session, audio), 1, wider)

    def _score(self, session: InferenceSession, audio: Samples) -> float:
        recent = audio[-SECONDS * LISTEN_RATE :]
        padded = np.pad(recent, (SECONDS * LISTEN_RATE - len(recent), 0))
        normalised = (padded - padded.mean()) / np.sqrt(padded.var() + np.float32(1e-7))
        features = self._log_mel(normalised, SECONDS * FRAMES_PER_SECOND)
        return float(session.run(None, {"input_features": features[None]})[0].item())
