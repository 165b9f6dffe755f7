"""Every engine that a setting can name. An engine is imported only when it is used."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

STAGES = ("asr", "llm", "tts")


@dataclass(frozen=True)
class Provider:
    """Where an engine's code is, and what must be known of it before it is loaded.

    Functions are named as `module:function`. A module that starts with a dot is inside `antiphon.engines`.
    """

    open: str  # async (its section of the settings, Resources) -> Opened
    fetch: str | None = None  # (its section of the settings, ModelStore) -> the model's path
    needs_url: bool = False  # it is a server, at `base_url`
    default_url: str | None = None  # of a hosted service, which needs a key
    cuda_obstacle: str | None = None  # () -> what keeps it from the GPU, if anything; unset: CPU only
    prefers_cuda: bool = True  # `device = "auto"` takes a GPU if there is one
    clones: bool = False  # it takes tts.reference_audio
    piper_voices: bool = False  # `language` picks a Piper voice for it


def _hosted(open: str, default_url: str) -> Provider:
    return Provider(open, needs_url=True, default_url=default_url)


_REMOTE_ASR = Provider(".remote.asr:open_asr", needs_url=True)
_REMOTE_LLM = Provider(".remote.llm:open_llm", needs_url=True)
_ON_ONNX = ".runtime.onnx_session:cuda_obstacle"
_ON_TORCH = ".tts.shared.torch_runtime:cuda_obstacle"

PROVIDERS: dict[str, dict[str, Provider]] = {
    "asr": {
        "embedded": Provider(
            ".asr.whisper.engine:open_whisper",
            ".asr.whisper.fetch:fetch_whisper",
            cuda_obstacle=".asr.whisper.ct2_runtime:cuda_obstacle",
        ),
        "openai": _REMOTE_ASR,
        "vllm": _REMOTE_ASR,
        "vllm_realtime": Provider(".asr.vllm_realtime.engine:VllmRealtimeAsr.open", needs_url=True),
        "openai_realtime": _hosted(
            ".asr.openai_realtime.engine:OpenAiRealtimeAsr.open", "https://api.openai.com/v1"
        ),
        "deepgram": _hosted(".asr.deepgram.engine:DeepgramAsr.open", "https://api.deepgram.com"),
    },
    "llm": {
        "embedded": Provider(".llm.embedded.engine:open_llm", ".llm.embedded.fetch:fetch_llm"),
        "openai": _REMOTE_LLM,
        "vllm": _REMOTE_LLM,
    },
    "tts": {
        "embedded": Provider(
            ".tts.piper.engine:open_piper",
            ".tts.piper.engine:fetch_voice",
            cuda_obstacle=_ON_ONNX,
            prefers_cuda=False,
            piper_voices=True,
        ),
        "kokoro": Provider(
            ".tts.kokoro.engine:open_kokoro", ".tts.kokoro.engine:fetch_kokoro", cuda_obstacle=_ON_ONNX
        ),
        "sherpa": Provider(
            ".tts.sherpa.engine:open_sherpa", ".tts.sherpa.engine:fetch_sherpa", piper_voices=True
        ),
        "xtts": Provider(
            ".tts.xtts.engine:open_xtts", ".tts.xtts.engine:fetch_xtts", cuda_obstacle=_ON_TORCH, clones=True
        ),
        "spark": Provider(
            ".tts.spark.engine:open_spark",
            ".tts.spark.engine:fetch_spark",
            cuda_obstacle=_ON_TORCH,
            clones=True,
        ),
        "openai": Provider(".remote.tts:open_tts", needs_url=True),
        "vllm": Provider(".remote.omni:open_omni", needs_url=True, clones=True),
        "cartesia": _hosted(".tts.cartesia.engine:CartesiaTts.open", "https://api.cartesia.ai"),
        "elevenlabs": _hosted(".tts.elevenlabs.engine:ElevenLabsTts.open", "https://api.elevenlabs.io"),
    },
}


def function(name: str) -> Any:
    """Imports the function that a Provider names."""
    return resolve_name(f"{__package__}{name}" if name.startswith(".") else name)
