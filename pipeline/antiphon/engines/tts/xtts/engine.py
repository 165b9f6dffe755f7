"""XTTS-v2: 17 languages, in one of its own voices or one cloned from a clip."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from antiphon.engines.protocols import Tts
from antiphon.engines.runtime.opening import Opened, Resources
from antiphon.engines.runtime.store import ModelStore
from antiphon.engines.tts.shared.cloning import Family
from antiphon.engines.tts.shared.token_voice import TokenModel
from antiphon.settings import TtsSettings

if TYPE_CHECKING:
    from antiphon.engines.tts.shared.torch_runtime import TorchRuntime

XTTS = Family(
    extra="xtts",
    package="TTS",
    model="coqui/XTTS-v2",
    licence="the Coqui Public Model License (LICENSE.txt at https://huggingface.co/coqui/XTTS-v2)",
)
WEIGHTS, SPEAKERS = "model.pth", "speakers_xtts.pth"


def fetch_xtts(settings: TtsSettings, store: ModelStore) -> Path:
    source = XTTS.source(settings)

    def build(folder: Path) -> None:
        for file in ("config.json", "vocab.json", *{SPEAKERS}.intersection(source.files())):
            source.copy(file, folder / file)
        # Not a link, since the library rewrites an old checkpoint in place when it reads one.
        shutil.copyfile(source.fetch(WEIGHTS), folder / WEIGHTS)
        try:
            from antiphon.engines.tts.xtts.model import keep_only_weights

            keep_only_weights(folder / WEIGHTS)
        except Exception as error:
            raise XTTS.failure(source.name, error) from error

    return store.prepare("xtts-1", source, build)


async def open_xtts(settings: TtsSettings, resources: Resources) -> Opened[Tts]:
    def load(runtime: "TorchRuntime") -> TokenModel:
        from antiphon.engines.tts.xtts.model import XttsModel

        return XttsModel(fetch_xtts(settings, resources.store), settings, runtime)

    return await XTTS.open(settings, resources, load)
