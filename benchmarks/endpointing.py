"""Fits the endpointer's weights on half of some recordings, and reports on the other half.

    python benchmarks/endpointing.py FOLDER... --cache pauses.json [--set turn.model=FILE]

Each folder has a manifest.jsonl whose rows give `file`, and `turn_end_s` or `speech_end_s`.
"""

import argparse
import asyncio
import itertools
import json
import zlib
from pathlib import Path

import numpy as np

from antiphon.audio.files import read_audio
from antiphon.audio.pcm import CALL_RATE, LISTEN_RATE
from antiphon.config import load_settings
from antiphon.dialog.endpointer import WEIGHTS, Endpointing, evidence
from antiphon.dialog.words import words_for
from antiphon.engines.asr.whisper.engine import WhisperAsr
from antiphon.engines.asr.whisper.fetch import fetch_whisper
from antiphon.engines.runtime.scheduler import Scheduler
from antiphon.engines.runtime.store import ModelStore
from antiphon.engines.specs import fetch_model
from antiphon.engines.turn.smart_turn import SmartTurn
from antiphon.listen.audio_input import AudioInput
from antiphon.listen.clock import InputClock
from antiphon.listen.listener import PRE_ROLL, SPECULATIVE_PAUSE_S
from antiphon.listen.vad.detector import VoiceDetector
from antiphon.listen.vad.silero import Silero

SHORTEST_PAUSE_S = 0.35  # no engine answers within a shorter one
COMPUTE_S = 0.5
PRIOR = {
    "voice": 0.3,
    "question": -1.0,
    "trailing word": 3.0,
    "unfinished number": 3.0,
    "introduction": 2.0,
    "greeting": 0.5,
    "acknowledgement": 1.0,
    "fragment": 1.0,
}


def pauses_in(heard_in, audio):
    """(start of the speech, end of the voice, seconds until it came back) for each pause."""
    start = end = None
    for voiced in heard_in.hear(audio, 0):
        if voiced:
            if end and heard_in.position - end >= SHORTEST_PAUSE_S * LISTEN_RATE:
                yield start, end, (heard_in.position - end) / LISTEN_RATE
            start, end = max(0, voiced.start - PRE_ROLL) if start is None else start, voiced.end
    if end:
        yield start, end, None


async def collect(folders, settings):
    """What the listener would know at every pause of every recording."""
    store, scheduler, silero = ModelStore(settings.models.dir), Scheduler(), Silero()
    asr = WhisperAsr(fetch_whisper(settings.asr, store), settings.asr, scheduler)
    model = SmartTurn(fetch_model("turn", settings, store), scheduler)

    async def examine(folder, row):
        audio = np.pad(read_audio(folder / row["file"], CALL_RATE), CALL_RATE)
        audio += np.random.default_rng(0).normal(0, 5e-4, len(audio)).astype(np.float32)
        heard_in, pauses = AudioInput(VoiceDetector(silero.stream()), None, InputClock(0)), []
        turn_end = 1 + (row.get("turn_end_s") or row["speech_end_s"])
        for start, end, length in pauses_in(heard_in, audio):
            heard = heard_in.cut(start, end + round(SPECULATIVE_PAUSE_S * LISTEN_RATE))
            text, score = (await asr.transcribe(heard)).text, await model.score(heard)
            pauses.append(
                {"left": turn_end - end / LISTEN_RATE, "length": length, "text": text, "score": score}
            )
        # A call's recordings share speakers and phrases, so they all fall on one side of the split.
        group = row["file"].partition("_")[0] if "role" in row else row["file"]
        return {"set": folder.name, "fit": zlib.crc32(group.encode()) % 2 == 0, "pauses": pauses}

    rows = [
        (f, json.loads(line)) for f in folders for line in (f / "manifest.jsonl").read_text().splitlines()
    ]
    batches = [rows[at : at + 8] for at in range(0, len(rows), 8)]
    return [turn for batch in batches for turn in await asyncio.gather(*(examine(*row) for row in batch))]


def fit(turns, words):
    """Logistic regression. There are few pauses to learn from, so it is held near PRIOR."""
    pauses = [pause for turn in turns for pause in turn["pauses"] if pause["text"]]
    cues = [evidence(pause["text"], pause["score"], False, words) for pause in pauses]
    x = np.array([[1, *(found.get(cue, 0) for cue in PRIOR)] for found in cues])
    went_on = np.array([pause["length"] is not None and pause["left"] > 0.3 for pause in pauses])
    prior = np.array([0, *PRIOR.values()])
    weights = prior.copy()
    for _ in range(20_000):
        error = 1 / (1 + np.exp(-x @ weights)) - went_on
        weights -= 0.002 * (x.T @ error + (weights - prior))
    return {cue: round(float(weight), 2) for cue, weight in zip(PRIOR, weights[1:], strict=True)}


def simulate(turns, endpointer, words, with_model):
    """Cut-ins, and the mean wait of the other turns, with engines that take COMPUTE_S."""
    waits = []
    for turn in turns:
        for pause in turn["pauses"]:
            wait = endpointer.wait(pause["text"], pause["score"] if with_model else None, False, words)
            audible = max(wait.seconds, COMPUTE_S)
            if pause["text"] and audible < (pause["length"] or np.inf):
                waits.append(audible - pause["left"])
                break
    answered = [wait for wait in waits if wait > 0]
    return f"{len(waits) - len(answered):2} of {len(turns):2}, {np.mean(answered) * 1000:4.0f} ms"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--set", action="append", default=[])
    args = parser.parse_args()
    settings = load_settings(overrides=args.set)
    if not args.cache.exists():
        args.cache.write_text(json.dumps(asyncio.run(collect(args.folders, settings))))
    turns, words = json.loads(args.cache.read_text()), words_for(settings.asr.language)
    print("fitted: ", fit([turn for turn in turns if turn["fit"]], words))
    print("shipped:", WEIGHTS)
    for name, eagerness, with_model in itertools.product(args.folders, (0.2, 0.5, 0.8), (True, False)):
        endpointer = Endpointing.of(settings.turn.model_copy(update={"eagerness": eagerness}))
        halves = [[t for t in turns if t["set"] == name.name and t["fit"] is side] for side in (True, False)]
        fitted, held_out = (simulate(half, endpointer, words, with_model) for half in halves)
        print(f"{name.name:9} eagerness {eagerness} model {with_model:d}  fit {fitted}  held out {held_out}")


if __name__ == "__main__":
    main()
