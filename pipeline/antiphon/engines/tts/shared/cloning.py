"""What the voices that clone share before torch is imported: their extra, their licence and the clip."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from antiphon.audio import shaping
from antiphon.audio.files import read_speech
from antiphon.audio.pcm import Samples
from antiphon.engines.capabilities import embedded
from antiphon.engines.protocols import Tts
from antiphon.engines.runtime.opening import Opened, Resources, in_thread
from antiphon.engines.runtime.store import Source
from antiphon.engines.tts.shared.token_voice import TokenModel, TokenVoice
from antiphon.errors import AntiphonError, AudioError, ConfigError, ModelError
from antiphon.settings import TtsSettings

if TYPE_CHECKING:
    from antiphon.engines.tts.shared.torch_runtime import TorchRuntime

CLONED = "cloned"  # the clip's voice, unless tts.voice names it
SHORTEST_CLIP_S = 1


@dataclass(frozen=True)
class Family:
    extra: str
    package: str
    model: str
    licence: str

    def source(self, settings: TtsSettings) -> Source:
        """Where the weights are, once it is certain that they can be run and may be fetched."""
        if not all(map(find_spec, (self.package, "torch"))):
            raise ModelError(f"tts.engine: {self.extra} is not installed; {self._install}")
        if not settings.accept_licence:
            raise ConfigError(
                f"tts.accept_licence: the weights of {self.model} are for non-commercial use only, under "
                f"{self.licence}; read it, and if you agree, set tts.accept_licence=true"
            )
        return Source(settings.model or self.model, "tts.model")

    async def open(
        self, settings: TtsSettings, resources: Resources, load: Callable[["TorchRuntime"], TokenModel]
    ) -> Opened[Tts]:
        name = self.source(settings).name

        def build() -> tuple[TokenVoice, "TorchRuntime"]:
            try:
                from antiphon.engines.tts.shared.torch_runtime import TorchRuntime

                runtime = TorchRuntime(settings, resources.scheduler.cores)
                return TokenVoice(load(runtime), resources.scheduler, runtime.cores), runtime
            except AntiphonError:
                raise
            except Exception as error:
                raise self.failure(name, error) from error

        voice, runtime = await in_thread(build)
        resources.stack.callback(runtime.release)
        resources.stack.callback(voice.close)
        return Opened(voice, name, runtime.device, embedded(voice=voice.traits))

    def failure(self, name: str, error: Exception) -> ModelError:
        reason = " ".join(str(error).split())[:160]
        fix = f"check that it is a copy of {self.model}"
        if "OutOfMemory" in type(error).__name__:
            fix = "leave it more of the GPU's memory"
        elif isinstance(error, ImportError) or "load this library" in reason:
            fix = self._install
        return ModelError(f"tts.model: cannot load '{name}' ({type(error).__name__}: {reason}); {fix}")

    @property
    def _install(self) -> str:
        return f'run `pip install ".[{self.extra}]"` in the clone, in an environment of its own'


def read_clip(path: Path, rate: int) -> Samples:
    """The speech in the reference clip, without the silence around it."""
    try:
        recording = read_speech(path.expanduser(), rate)
    except AudioError as error:
        raise ConfigError(f"tts.reference_audio: {error}") from None
    clip = shaping.until_silence(shaping.from_onset(recording, rate), rate).copy()
    if len(clip) < SHORTEST_CLIP_S * rate:
        raise ConfigError(
            f"tts.reference_audio: {path} has under {SHORTEST_CLIP_S} s of speech; record 6 to 12 s of it"
        )
    return clip


def configured_language(settings: TtsSettings, languages: frozenset[str]) -> str:
    """Without its region."""
    language = settings.language.replace("_", "-").partition("-")[0].lower()
    if language not in languages:
        raise ConfigError(
            f"tts.language: {settings.engine} does not speak '{settings.language}'; "
            f"choose another tts.engine, or one of {', '.join(sorted(languages))}"
        )
    return language


def configured_voice(settings: TtsSettings, built_in: list[str]) -> str:
    if settings.reference_audio:
        return settings.voice or CLONED
    if not built_in:
        raise ConfigError("tts.reference_audio: this model has no voices of its own; name a clip to clone")
    if settings.voice and settings.voice not in built_in:
        raise ConfigError(
            f"tts.voice: the model has no voice '{settings.voice}'; set tts.reference_audio to clone one, "
            f"or use one of {', '.join(built_in)}"
        )
    return settings.voice or built_in[0]
