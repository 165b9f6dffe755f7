"""Spark-TTS: English and Chinese, in a voice that it invents or one cloned from a clip."""

from pathlib import Path
from typing import TYPE_CHECKING

from antiphon.engines.protocols import Tts
from antiphon.engines.runtime.opening import Opened, Resources
from antiphon.engines.runtime.store import ModelStore, Source
from antiphon.engines.tts.shared.cloning import Family, configured_language
from antiphon.engines.tts.shared.token_voice import TokenModel
from antiphon.engines.tts.spark.prompt import LANGUAGES
from antiphon.errors import ConfigError, ModelError
from antiphon.settings import TtsSettings

if TYPE_CHECKING:
    from antiphon.engines.tts.shared.torch_runtime import TorchRuntime

SPARK = Family(
    extra="spark",
    package="spark_tts_lib",
    model="SparkAudio/Spark-TTS-0.5B",
    licence="CC BY-NC-SA 4.0 (https://creativecommons.org/licenses/by-nc-sa/4.0/)",
)
LANGUAGE_MODEL, CODEC, LISTENER = "LLM", "BiCodec", "wav2vec2-large-xlsr-53"


def fetch_spark(settings: TtsSettings, store: ModelStore) -> Path:
    return _fetch_parts(settings, store)[0]


async def open_spark(settings: TtsSettings, resources: Resources) -> Opened[Tts]:
    def load(runtime: "TorchRuntime") -> TokenModel:
        from antiphon.engines.tts.spark.codec import Codec
        from antiphon.engines.tts.spark.model import SparkModel

        language_model, codec, *listener = _fetch_parts(settings, resources.store)
        return SparkModel(language_model, Codec(codec, runtime.device, *listener), settings, runtime)

    return await SPARK.open(settings, resources, load)


def _fetch_parts(settings: TtsSettings, store: ModelStore) -> list[Path]:
    """The listener, a third of the download, is needed only to turn a clip's words into tokens."""
    source = SPARK.source(settings)
    configured_language(settings, LANGUAGES)
    if settings.speed != 1:
        raise ConfigError("tts.speed: Spark has only one speed; leave it at 1, or clone a faster speaker")
    if settings.reference_text and not settings.reference_audio:
        raise ConfigError("tts.reference_text: there is no clip that says it; set tts.reference_audio too")
    parts = [LANGUAGE_MODEL, CODEC, *([LISTENER] if settings.reference_text else [])]
    return [_fetch_part(part, source, store) for part in parts]


def _fetch_part(part: str, source: Source, store: ModelStore) -> Path:
    def build(folder: Path) -> None:
        files = [file for file in source.files() if file.rpartition("/")[0] == part]
        if not files:
            raise ModelError(f"tts.model: '{source.name}' has no {part} folder; name a copy of {SPARK.model}")
        for file in files:
            source.copy(file, folder / Path(file).name)

    return store.prepare("spark-1", source, build, f"{source.name}-{part}")
