"""Runs a transformer a step at a time, with all of an utterance's state outside the shared model."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import transformers


class Continuation:
    """One utterance's attention cache, and the embeddings that it has yet to read."""

    def __init__(self, transformer: torch.nn.Module, prompt: torch.Tensor, step_tokens: int) -> None:
        self._transformer = transformer
        self._unread = prompt
        self._step_tokens = step_tokens
        self._cache = None

    def step(self) -> torch.Tensor | None:
        """The hidden state that predicts the next token, or None while some of the prompt is unread."""
        part, self._unread = self._unread[: self._step_tokens], self._unread[self._step_tokens :]
        output = self._transformer(
            inputs_embeds=part[None].to(self._transformer.dtype), cache=self._cache, use_cache=True
        )
        self._cache = output.cache
        return None if len(self._unread) else output.last_hidden_state[0, -1].float()

    def follow_with(self, embedding: torch.Tensor) -> None:
        self._unread = embedding[None]


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_k: int
    top_p: float
    repetition_penalty: float = 1.0

    def choose(
        self, logits: torch.Tensor, earlier: Sequence[int] = (), chance: torch.Generator | None = None
    ) -> int:
        scores, seen = logits[None].float().cpu(), torch.tensor([earlier], dtype=torch.long)
        for shape in (
            transformers.RepetitionPenaltyLogitsProcessor(float(self.repetition_penalty)),
            transformers.TemperatureLogitsWarper(float(self.temperature)),
        ):
            scores = shape(seen, scores)
        best = scores.topk(min(self.top_k, scores.shape[1]))  # first, so that only these are sorted
        likely = transformers.TopPLogitsWarper(self.top_p)(seen, best.values)
        return int(best.indices[0, torch.multinomial(likely[0].softmax(0), 1, generator=chance)])
