"""The prompts that Spark-TTS was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass

LANGUAGES = frozenset({"en", "zh"})
GENDERS = ["female", "male"]  # in the order of their tokens
MODERATE = 2  # of five levels of pitch and speed
END_OF_SPEECH = "<|end_semantic_token|>"


@dataclass(frozen=True)
class SparkSpeaker:
    timbre: Sequence[int]  # the codec's global tokens
    said: str = ""  # the words of a clip, which the model then carries on from
    sounds: Sequence[int] = ()  # that clip's semantic tokens


def timbre_token(code: int) -> str:
    return f"<|bicodec_global_{code}|>"


def sound_token(code: int) -> str:
    return f"<|bicodec_semantic_{code}|>"


def speaking(text: str, speaker: SparkSpeaker) -> str:
    """Is followed by the semantic tokens of `text`."""
    said = speaker.said.strip()
    gap = " " if said and said[-1].isascii() else ""
    return (
        f"<|task_tts|>{_content(said + gap + text.strip())}"
        f"<|start_global_token|>{''.join(map(timbre_token, speaker.timbre))}<|end_global_token|>"
        f"<|start_semantic_token|>{''.join(map(sound_token, speaker.sounds))}"
    )


def inventing(gender: str, text: str) -> str:
    """Is followed by a pitch, a speed, and the global tokens of a voice that might say `text`."""
    style = f"<|gender_{GENDERS.index(gender)}|><|pitch_label_{MODERATE}|><|speed_label_{MODERATE}|>"
    return f"<|task_controllable_tts|>{_content(text)}<|start_style_label|>{style}<|end_style_label|>"


def _content(text: str) -> str:
    """A space keeps anything in the text from being read as one of the model's markers."""
    return f"<|start_content|>{text.replace('<|', '< |')}<|end_content|>"
