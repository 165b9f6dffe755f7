"""What batching across calls gains for Whisper on CTranslate2 and for Smart Turn, on one thread.

python benchmarks/batching.py FOLDER [--device cuda] [--turn-model FILE]

FOLDER holds recordings, and a manifest.jsonl that names each as `file`. The first eight are used.
"""

import argparse
import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from antiphon.audio.files import read_audio
from antiphon.audio.pcm import LISTEN_RATE
from antiphon.engines.asr.whisper.ct2_runtime import WhisperModel
from antiphon.engines.asr.whisper.fetch import fetch_whisper
from antiphon.engines.asr.whisper.tokens import Pass
from antiphon.engines.runtime.onnx_session import open_session
from antiphon.engines.runtime.store import ModelStore
from antiphon.settings import AsrSettings

SIZES = (1, 2, 4, 8)
ROUNDS = 3


def report(name: str, run: Callable[[Any], object], items: Sequence[Any]) -> None:
    def each_ms(size: int) -> float:
        began = time.perf_counter()
        for at in range(0, len(items), size):
            run(items[at : at + size])
        return (time.perf_counter() - began) * 1000 / len(items)

    best = [f"{min(each_ms(size) for _ in range(ROUNDS)):.0f}" for size in SIZES]
    print(f"{name}: {', '.join(best)} ms a request in batches of {', '.join(map(str, SIZES))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--turn-model", type=Path)
    args = parser.parse_args()
    rows = map(json.loads, (args.folder / "manifest.jsonl").read_text("utf-8").splitlines()[: max(SIZES)])
    passes = [Pass(read_audio(args.folder / row["file"], LISTEN_RATE), "en", 5, 60) for row in rows]
    in_ctranslate2_format = fetch_whisper(AsrSettings(device="cuda"), ModelStore())
    whisper = WhisperModel(in_ctranslate2_format, AsrSettings(device=args.device), 1, 1)
    report("Whisper", whisper.run_together, passes)
    if args.turn_model:
        session = open_session(args.turn_model)
        features = list(np.random.default_rng(0).random((max(SIZES), 80, 800), np.float32))
        report("Smart Turn", lambda batch: session.run(None, {"input_features": np.stack(batch)}), features)


if __name__ == "__main__":
    main()
