"""Fetches a Whisper model, and converts it for the runtime that suits its device."""

from pathlib import Path

from antiphon.engines.runtime.cuda import gpu_names
from antiphon.engines.runtime.store import ModelStore, Source
from antiphon.errors import ModelError
from antiphon.settings import DEFAULT_ASR, AsrSettings

_READY_MADE_FILES = ("model.bin", "config.json", "tokenizer.json", "vocabulary.json", "vocabulary.txt")


def fetch_whisper(settings: AsrSettings, store: ModelStore) -> Path:
    """A folder for ONNX Runtime, or for CTranslate2 if the model comes that way or may run on a GPU."""
    source = Source(settings.model or DEFAULT_ASR, "asr.model")
    if source.local and not source.local.is_dir():
        raise ModelError(f"asr.model: {source.local} is a file; name the model's folder")
    if source.local and (source.local / "model.bin").is_file():
        return source.fetch("tokenizer.json").parent
    on_cpu = settings.device == "cpu" or (settings.device == "auto" and not gpu_names())

    def build(target: Path) -> None:
        files = source.files()
        if "model.bin" in files:
            for file in {"tokenizer.json", *files} & set(_READY_MADE_FILES):
                source.copy(file, target / file)
            return
        # Imported late: CTranslate2's model specs import torch wherever it is installed.
        from antiphon.engines.asr.whisper.checkpoint import read_checkpoint

        checkpoint = read_checkpoint(source, files)
        source.copy("tokenizer.json", target / "tokenizer.json")
        if on_cpu:
            from antiphon.engines.asr.whisper.onnx_convert import write_graphs

            write_graphs(checkpoint, target)
        else:
            from antiphon.engines.asr.whisper.ct2_convert import convert_whisper

            convert_whisper(checkpoint, target)

    if on_cpu:
        return store.prepare("whisper-onnx-1", source, build)
    try:
        return store.prepare("whisper-ct2-3", source, build)
    except ModelError:
        # Version 2 holds weights that were rounded to int8, which is better than no model.
        if rounded := store.prepared("whisper-ct2-2", source):
            return rounded
        raise
