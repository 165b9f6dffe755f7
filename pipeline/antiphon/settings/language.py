"""What the `language` setting picks, wherever a more particular setting has not been given."""

from typing import Any, NamedTuple

from antiphon.engines.registry import PROVIDERS
from antiphon.settings.llm import DEFAULT_PROMPT
from antiphon.settings.section import language_code
from antiphon.settings.tts import DEFAULT_VOICE

PIPER_VOICES = {
    "ar": "ar_JO-kareem-medium",
    "cs": "cs_CZ-jirka-medium",
    "da": "da_DK-talesyntese-medium",
    "de": "de_DE-thorsten-medium",
    "en": DEFAULT_VOICE,
    "es": "es_ES-davefx-medium",
    "fi": "fi_FI-harri-medium",
    "fr": "fr_FR-siwis-medium",
    "it": "it_IT-paola-medium",
    "nl": "nl_NL-pim-medium",
    "no": "no_NO-talesyntese-medium",
    "pl": "pl_PL-gosia-medium",
    "pt": "pt_BR-faber-medium",
    "ru": "ru_RU-denis-medium",
    "sv": "sv_SE-nst-medium",
    "tr": "tr_TR-dfki-medium",
    "uk": "uk_UA-ukrainian_tts-medium",
    "vi": "vi_VN-vais1000-medium",
    "zh": "zh_CN-huayan-medium",
}


class Wording(NamedTuple):
    prompt: str
    apology: str | None = None


WORDINGS = {
    "en": Wording(DEFAULT_PROMPT),
    "zh": Wording(
        "你是一个乐于助人的语音助手。请用简体中文，以一两句简短的口语回答，不要使用列表或任何格式。",
        "抱歉，刚才出了点问题，请再说一遍。",
    ),
    "de": Wording(
        "Du bist ein hilfsbereiter Sprachassistent. Antworte auf Deutsch, in ein oder zwei kurzen "
        "gesprochenen Sätzen, ohne Listen oder Formatierung.",
        "Entschuldigung, da ist etwas schiefgegangen. Bitte noch einmal.",
    ),
    "es": Wording(
        "Eres un asistente de voz servicial. Responde en español, con una o dos frases cortas y habladas, "
        "sin listas ni formato.",
        "Lo siento, algo ha fallado. ¿Puede repetirlo?",
    ),
    "fr": Wording(
        "Tu es un assistant vocal serviable. Réponds en français, en une ou deux courtes phrases parlées, "
        "sans listes ni mise en forme.",
        "Désolé, une erreur s'est produite. Pouvez-vous répéter ?",
    ),
}
OTHER_WORDING = Wording(f"{DEFAULT_PROMPT} Answer in the language that the user speaks.")


def with_language(tree: dict[str, Any], language: str) -> dict[str, Any]:
    """`tree` is the settings as they were given, before they are checked."""
    code = language_code(language)
    wording = WORDINGS.get(code, OTHER_WORDING)
    tree = _filled(tree, "asr", language=code)
    tree = _filled(tree, "llm", system_prompt=wording.prompt, steer=None if code == "en" else False)
    tree = _filled(tree, "faults", apology=wording.apology)
    tree = _with_voice(tree, code)
    fallback, tts = tree.get("fallback"), tree["tts"]
    if isinstance(fallback, dict) and fallback.get("tts") and isinstance(tts, dict):
        tree = tree | {"fallback": _with_voice(fallback, tts["language"])}
    return tree


def _with_voice(tree: dict[str, Any], code: str) -> dict[str, Any]:
    tree = _filled(tree, "tts", language=code)
    tts = tree["tts"]
    provider = PROVIDERS["tts"].get(str(tts.get("engine", "embedded"))) if isinstance(tts, dict) else None
    if provider and provider.piper_voices:
        return _filled(tree, "tts", voice=PIPER_VOICES.get(language_code(str(tts["language"]))))
    return tree


def _filled(tree: dict[str, Any], section: str, **defaults: str | bool | None) -> dict[str, Any]:
    given = tree.get(section, {})
    if not isinstance(given, dict):
        return tree
    return tree | {section: {key: value for key, value in defaults.items() if value is not None} | given}
