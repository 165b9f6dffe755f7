"""Finds a Piper voice's two files from what `tts.voice` says."""

import json
import re
import zlib
from pathlib import Path
from typing import Any

from piper import PiperConfig

from antiphon.engines.runtime.store import Source
from antiphon.errors import ModelError
from antiphon.settings import DEFAULT_VOICE
from antiphon.text_files import read_text

CATALOGUE = "rhasspy/piper-voices"
PIPER_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-([\w-]+)-(x_low|low|medium|high)")
ESPEAK_CODES = {"cmn": "zh", "nb": "no"}  # where espeak-ng and Whisper name a language differently


def read_config(file: Path, speaker: str) -> dict[str, Any]:
    try:
        config: dict[str, Any] = json.loads(read_text(file))
        parsed = PiperConfig.from_dict(config)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ModelError(
            f"tts.voice: {file} is not a Piper voice's settings; fetch the voice again"
        ) from None
    speakers = {str(number): number for number in range(parsed.num_speakers)} | dict(parsed.speaker_id_map)
    if speaker and speaker not in speakers:
        examples = ", ".join(list(parsed.speaker_id_map or speakers)[:8])
        raise ModelError(
            f"tts.voice: the voice has no speaker '{speaker}'; after the # put one of {examples}"
        )
    return config | {"default_speaker_id": speakers.get(speaker, parsed.default_speaker_id)}


def languages_of(config: dict[str, Any]) -> frozenset[str] | None:
    """From a voice's settings. Home-made ones often name only their espeak-ng voice."""
    name = config.get("language", {}).get("code") or config.get("espeak", {}).get("voice")
    if not name:
        return None
    code = re.split("[-_]", name.lower())[0]
    return frozenset({ESPEAK_CODES.get(code, code)})


class VoiceSource:
    """A Piper name, hub repository, folder or .onnx file, and after a `#` one of its speakers."""

    def __init__(self, voice: str) -> None:
        name, self.speaker = voice, ""
        if "#" in voice and not Path(voice).expanduser().exists():
            name, _, self.speaker = voice.rpartition("#")
        self.variant = voice
        self._in_catalogue = ""
        if not Path(name).expanduser().exists():
            if parts := PIPER_NAME.fullmatch(name):
                locale, language, dataset, quality = parts.groups()
                self._in_catalogue = f"{language}/{locale}/{dataset}/{quality}/{name}.onnx"
            elif name.endswith(".onnx") or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
                raise ModelError(
                    f"tts.voice: '{name}' is not an existing path, a hub name (owner/model) "
                    f"or a Piper name such as {DEFAULT_VOICE}"
                )
        self.source = Source(CATALOGUE if self._in_catalogue else name, "tts.voice")
        if self.source.local and self.source.local.is_file():
            # The store watches only the file that it is given, and the settings beside it can change too.
            self.variant += f" ({zlib.crc32(self.fetch()[1].read_bytes()):08x})"

    def has_file(self, name: str) -> bool:
        return not self._in_catalogue and name in self.source.files()

    def fetch(self) -> tuple[Path, Path]:
        """The graph and its settings."""
        source = self.source
        if self._in_catalogue:
            return source.fetch(self._in_catalogue), source.fetch(f"{self._in_catalogue}.json")
        if source.local and source.local.is_file():
            graph = Path(source.name).expanduser()  # unresolved, since a link's target has other neighbours
            return graph, graph.with_name(
                self._config_of(graph.name, [f.name for f in graph.parent.iterdir()])
            )
        files = source.files()
        graphs = [file for file in files if file.endswith(".onnx")]
        if len(graphs) != 1:
            raise ModelError(
                f"tts.voice: '{source.name}' holds {len(graphs)} .onnx files; name one Piper voice's file"
            )
        config = self._config_of(graphs[0], files)
        return source.fetch(graphs[0]), source.fetch(config)

    def _config_of(self, graph: str, files: list[str]) -> str:
        for name in (f"{graph}.json", f"{graph.removesuffix('.onnx')}.json", "config.json"):
            if name in files:
                return name
        raise ModelError(
            f"tts.voice: '{self.source.name}' comes without {graph}.json; put that file beside it"
        )
