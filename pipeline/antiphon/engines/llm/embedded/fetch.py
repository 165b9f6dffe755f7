"""Finds the embedded language model, and converts it the first time."""

from functools import cache, partial
from pathlib import Path, PurePosixPath

import structlog

from antiphon.engines.llm.embedded import chat
from antiphon.engines.llm.embedded.decoder import CONFIG
from antiphon.engines.llm.steering.encoder import fetch_encoder
from antiphon.engines.runtime.store import ModelStore, Source
from antiphon.errors import ModelError
from antiphon.settings import DEFAULT_LLM, LlmSettings

KIND = "llm-onnx-2"
# What the default and the `quality` profile have been, for an offline machine that has only those.
_PREDECESSORS = {
    None: "HuggingFaceTB/SmolLM2-360M-Instruct",
    "HuggingFaceTB/SmolLM3-3B": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
}


def fetch_llm(settings: LlmSettings, store: ModelStore) -> Path:
    folder = _fetch_weights(settings, store)
    if is_steered(settings, model_name(settings, folder)):
        fetch_encoder(store)
    return folder


def is_steered(settings: LlmSettings, name: str) -> bool:
    return name == DEFAULT_LLM if settings.steer is None else settings.steer


def _fetch_weights(settings: LlmSettings, store: ModelStore) -> Path:
    source = Source(settings.model or DEFAULT_LLM, "llm.model")
    if source.local and (source.local / CONFIG).is_file():
        return source.local
    try:
        return store.prepare(KIND, source, partial(_build, source))
    except ModelError:
        if not (
            folder := (older := _PREDECESSORS.get(settings.model))
            and store.prepared(KIND, Source(older, "llm.model"))
        ):
            raise
        _give_notice(source.name, older)
        return folder


def model_name(settings: LlmSettings, folder: Path) -> str:
    """The one that was asked for, unless its predecessor stands in for it."""
    older = _PREDECESSORS.get(settings.model, "")
    is_older = older and f"--{older.partition('/')[2]}--" in folder.name
    return older if is_older else settings.model or DEFAULT_LLM


@cache
def _give_notice(wanted: str, older: str) -> None:
    structlog.get_logger().warning(
        f"{wanted} could not be fetched, so {older} is used; run `antiphon models pull` while online"
    )


def _build(source: Source, folder: Path) -> None:
    files = [PurePosixPath(file) for file in source.files()]
    if builds := [file.parent for file in files if file.name == CONFIG]:
        # A repository may hold one build for each kind of device.
        build = min(builds, key=lambda build: ("cpu" not in str(build), "int4" not in str(build), build))
        for file in files:
            if file.parent == build and (file.name in (CONFIG, *chat.FILES) or ".onnx" in file.name):
                source.copy(str(file), folder / file.name)
    elif PurePosixPath("config.json") in files:
        from antiphon.engines.llm.embedded.convert import convert

        convert(source, folder)
        for name in chat.FILES:
            if name != chat.TEMPLATE or PurePosixPath(name) in files:
                source.copy(name, folder / name)
    else:
        raise ModelError(
            f"llm.model: '{source.name}' holds neither config.json nor {CONFIG}; name a safetensors or ONNX "
            "Runtime GenAI model, or serve it (GGUF, say) and set llm.engine=openai and llm.base_url"
        )
