"""Checks that each engine which would use the GPU can."""

from collections.abc import Iterator
from importlib import import_module

from antiphon.engines.roster import Entry, roster
from antiphon.engines.runtime.cuda import NO_GPU, gpu_names
from antiphon.settings import Settings
from antiphon_app.doctor.finding import Finding, Verdict

RUNTIMES = {  # each has a `cuda_obstacle`
    ("asr", "embedded"): "antiphon.engines.asr.whisper.ct2_runtime",
    ("tts", "kokoro"): "antiphon.engines.runtime.onnx_session",
    ("tts", "xtts"): "antiphon.engines.tts.shared.torch_runtime",
    ("tts", "spark"): "antiphon.engines.tts.shared.torch_runtime",
}


def check_gpu(settings: Settings) -> Iterator[Finding]:
    cards, users = gpu_names(), [entry for entry in roster(settings) if _may_use_it(entry)]
    insisting = [f"{entry.name}.device" for entry in users if _device(entry) == "cuda"]
    if not cards and insisting:
        yield Finding(Verdict.FAILED, "GPU", f"{NO_GPU}, or set {' and '.join(insisting)} to cpu")
    elif not cards:
        yield Finding(Verdict.NOTE, "GPU", "there is no NVIDIA GPU, and these settings need none")
    elif not users:
        yield Finding(Verdict.NOTE, "GPU", f"{', '.join(cards)} is unused; `--config gpu` would use it")
    else:
        yield Finding(Verdict.OK, "GPU", ", ".join(cards))
        yield from map(_check_runtime, users)


def _device(entry: Entry) -> str:
    return getattr(entry.section, "device", "cpu")


def _may_use_it(entry: Entry) -> bool:
    return _device(entry) != "cpu" and (entry.stage, entry.section.engine) in RUNTIMES


def _check_runtime(entry: Entry) -> Finding:
    subject = f"{entry.name} on GPU"
    try:
        problem = import_module(RUNTIMES[entry.stage, entry.section.engine]).cuda_obstacle()
    except ImportError as error:
        problem = f"its runtime does not load ({error})"
    if problem is None:
        return Finding(Verdict.OK, subject, "its CUDA libraries load")
    if _device(entry) == "cuda":
        return Finding(Verdict.FAILED, subject, problem)
    return Finding(Verdict.NOTE, subject, f"it will run on the CPU: {problem}")
