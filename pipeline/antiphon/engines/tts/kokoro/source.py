"""Kokoro's files: one graph, and a table of styles for each voice."""

import json
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from antiphon.engines.runtime.store import ModelStore, Source
from antiphon.errors import ConfigError, ModelError
from antiphon.settings import TtsSettings

DEFAULT_MODEL = "onnx-community/Kokoro-82M-v1.0-ONNX"
GRAPHS = {"fp16": "onnx/model_fp16.onnx", "int8": "onnx/model_quantized.onnx"}
FULL_GRAPH = "onnx/model.onnx"
DURATIONS = "phoneme_frames"
MOST_PHONEMES, STYLE_SIZE = 510, 256


class Accent(NamedTuple):
    language: str
    espeak_voice: str
    default_voice: str


# By the first letter of a voice's name. The Japanese voices are left out: espeak-ng cannot read kanji.
ACCENTS = {
    "a": Accent("en", "en-us", "af_heart"),
    "b": Accent("en", "en", "bf_emma"),
    "e": Accent("es", "es", "ef_dora"),
    "f": Accent("fr", "fr", "ff_siwis"),
    "h": Accent("hi", "hi", "hf_alpha"),
    "i": Accent("it", "it", "if_sara"),
    "p": Accent("pt", "pt-br", "pf_dora"),
    "z": Accent("zh", "en-us", "zf_xiaoxiao"),  # espeak-ng reads only its Latin words
}
VOICE_NAME = re.compile(rf"[{''.join(ACCENTS)}][fm]_\w+")


class KokoroVoice(NamedTuple):
    file: Path
    accent: Accent

    def style(self, phonemes: int) -> NDArray[np.float32]:
        """A voice has a style for each length of phrase."""
        return np.fromfile(self.file, "<f4", STYLE_SIZE, offset=(phonemes - 1) * STYLE_SIZE * 4)[None]


def prepare(settings: TtsSettings, store: ModelStore) -> Path:
    source = Source(settings.model or DEFAULT_MODEL, "tts.model")
    if source.local and not source.local.is_dir():
        raise ModelError(f"tts.model: {source.local} is a file; name a copy of {DEFAULT_MODEL}")
    graph = GRAPHS.get(settings.precision, FULL_GRAPH)

    def build(folder: Path) -> None:
        vocabulary = json.loads(source.fetch("tokenizer.json").read_bytes())["model"]["vocab"]
        (folder / "phonemes.json").write_text(json.dumps(vocabulary))
        for file in map(Path, source.files()):
            if file.match("voices/*.bin") and VOICE_NAME.fullmatch(file.stem):
                source.copy(file.as_posix(), folder / file.name)
        onnx.save(_with_durations(onnx.load(source.fetch(graph))), folder / "model.onnx")

    variant = "" if graph == FULL_GRAPH else f"{source.name} ({settings.precision})"
    return store.prepare("kokoro-1", source, build, variant)


def find_voices(folder: Path, settings: TtsSettings) -> tuple[str, dict[str, KokoroVoice]]:
    """The configured voice's name, and every voice by name."""
    voices = {file.stem: KokoroVoice(file, ACCENTS[file.stem[0]]) for file in sorted(folder.glob("*.bin"))}
    name = settings.voice or _accent_for(settings.language).default_voice
    if name in voices:
        return name, voices
    file = Path(name).expanduser()
    if not file.is_file():
        choices = f"use one of {', '.join(voices)}, or " if voices else ""
        raise ModelError(f"tts.voice: the model has no voice '{name}'; {choices}name a voice's .bin file")
    if file.stat().st_size < MOST_PHONEMES * STYLE_SIZE * 4 or file.suffix != ".bin":
        raise ModelError(f"tts.voice: {file} is not a Kokoro voice; take one from {DEFAULT_MODEL}")
    accent = ACCENTS[file.stem[0]] if VOICE_NAME.fullmatch(file.stem) else _accent_for(settings.language)
    return file.stem, voices | {file.stem: KokoroVoice(file, accent)}


def _accent_for(language: str) -> Accent:
    for accent in ACCENTS.values():
        if accent.language == language:
            return accent
    known = ", ".join(sorted({accent.language for accent in ACCENTS.values()}))
    raise ConfigError(f"tts.language: Kokoro speaks {known}, not '{language}'; choose another tts.engine")


def _with_durations(model: onnx.ModelProto) -> onnx.ModelProto:
    """The graph rounds each phoneme's length to whole frames, and keeps the result to itself."""
    nodes = model.graph.node
    rounded = {node.output[0] for node in nodes if node.op_type == "Round"}
    clipped = [node.output[0] for node in nodes if node.op_type == "Clip" and node.input[0] in rounded]
    if len(clipped) != 1:
        raise ModelError(f"tts.model: its graph is not Kokoro's; name a copy of {DEFAULT_MODEL}")
    nodes.append(onnx.helper.make_node("Cast", clipped, [DURATIONS], to=onnx.TensorProto.FLOAT))
    model.graph.output.append(onnx.helper.make_tensor_value_info(DURATIONS, onnx.TensorProto.FLOAT, None))
    return model
