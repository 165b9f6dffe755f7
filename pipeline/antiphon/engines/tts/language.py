"""Tells at start-up whether a voice can speak the conversation's language."""

import structlog

from antiphon.engines.capabilities import VoiceTraits
from antiphon.errors import ConfigError
from antiphon.settings import Settings


def check_language(traits: VoiceTraits, settings: Settings, section: str) -> None:
    """An error if the voice was asked for a language that it lacks; a warning if only the ear was."""
    if traits.languages is None:
        return
    voice, spoken = f"the voice '{traits.voice}'", ", ".join(sorted(traits.languages))
    wanted, heard = settings.tts.language, settings.asr.language
    if "language" in settings.tts.model_fields_set and wanted not in traits.languages:
        raise ConfigError(
            f"{voice} cannot speak '{wanted}', only {spoken}; set {section}.voice to one that can, "
            f"or {section}.language to what it speaks"
        )
    if heard != "auto" and heard not in traits.languages:
        structlog.get_logger().warning(
            f"{voice} cannot speak '{heard}', which asr.language listens for; it speaks {spoken}. "
            "Setting `language` picks both"
        )
