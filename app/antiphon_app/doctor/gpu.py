"""Checks that each engine which would use the GPU can."""

from collections.abc import Iterator

from antiphon.engines.registry import function
from antiphon.engines.runtime.cuda import NO_GPU, gpu_names
from antiphon.engines.specs import EngineSpec, engine_specs
from antiphon.settings import Settings
from antiphon_app.doctor.finding import Finding, Verdict


def check_gpu(settings: Settings) -> Iterator[Finding]:
    cards, users = gpu_names(), [spec for spec in engine_specs(settings) if _may_use_it(spec)]
    insisting = [f"{spec.name}.device" for spec in users if _device(spec) == "cuda"]
    if not cards and insisting:
        yield Finding(Verdict.FAILED, "GPU", f"{NO_GPU}, or set {' and '.join(insisting)} to cpu")
    elif not cards:
        yield Finding(Verdict.NOTE, "GPU", "there is no NVIDIA GPU, and these settings need none")
    elif not users:
        yield Finding(Verdict.NOTE, "GPU", f"{', '.join(cards)} is unused; `--config gpu` would use it")
    else:
        yield Finding(Verdict.OK, "GPU", ", ".join(cards))
        yield from map(_check_runtime, users)


def _device(spec: EngineSpec) -> str:
    return {"asr": spec.settings.asr.device, "tts": spec.settings.tts.device}.get(spec.stage, "cpu")


def _may_use_it(spec: EngineSpec) -> bool:
    provider = spec.section.provider
    stays_off = ("cpu",) if provider.prefers_cuda else ("cpu", "auto")
    return _device(spec) not in stays_off and provider.cuda_obstacle is not None


def _check_runtime(spec: EngineSpec) -> Finding:
    subject = f"{spec.name} on GPU"
    try:
        problem = function(spec.section.provider.cuda_obstacle or "")()
    except ImportError as error:
        problem = f"its runtime does not load ({error})"
    if problem is None:
        return Finding(Verdict.OK, subject, "its CUDA libraries load")
    if _device(spec) == "cuda":
        return Finding(Verdict.FAILED, subject, problem)
    return Finding(Verdict.NOTE, subject, f"it will run on the CPU: {problem}")
