"""Scores what a turn needs: something outside the conversation, and which tool if any."""

import json
import re
from importlib.resources import files

import numpy as np

from antiphon.engines.llm.excerpt import both_ends
from antiphon.engines.llm.steering.encoder import SentenceEncoder
from antiphon.engines.protocols import ToolSpec

WEIGHTS_FILE = "outside.json"  # benchmarks/steering.py fits it


class Intents:
    """Every method blocks, for a few milliseconds a new text."""

    def __init__(self, encoder: SentenceEncoder) -> None:
        self._embed = encoder.embed
        self._weights = json.loads(files(__package__).joinpath(WEIGHTS_FILE).read_bytes())

    def outside(self, text: str) -> float:
        """The log-odds that answering needs a device, an account, live news or an action."""
        cues = sum(self._weights["cues"].get(cue, 0) for cue in cues_in(both_ends(text)))
        return float(self._weights["bias"] + cues + np.dot(self._embed(text), self._weights["meaning"]))

    def similarity(self, text: str, other: str) -> float:
        return float(self._embed(text) @ self._embed(other))

    def bearing(self, text: str, tool: ToolSpec) -> float:
        """How near `text` is to what the tool is for."""
        purposes = (words_in_name(tool.name), tool.description.strip().partition("\n")[0])
        return max(self.similarity(text, purpose) for purpose in purposes if purpose)


def words_in_name(name: str) -> str:
    return re.sub(r"[_.-]+|(?<=[a-z])(?=[A-Z])", " ", name).strip().lower() or name


def cues_in(text: str) -> list[str]:
    """Signs of a sentence's form, since an embedding holds little but its topic."""
    words = re.findall(r"[a-z']+", text.lower().replace("’", "'"))
    small = {"my", "me", "i", "you", "your", "the", "a", "it", "this", "today", "tonight", "tomorrow", "now"}
    return [f"^{' '.join(words[:1])}", f"^{' '.join(words[:2])} ", *small.intersection(words)]
