"""Runs a TTS on torch: its device and precision, and its transformer a step at a time."""

import gc
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
import transformers
from transformers.pytorch_utils import Conv1D

from antiphon.engines.runtime.cuda import choose_device
from antiphon.errors import ConfigError
from antiphon.settings import TtsSettings

MOST_CORES = 4
# Prompt tokens read in one step. A GPU takes as long over one as over hundreds.
STEP_TOKENS = {"cpu": 32, "cuda": 1024}

F = TypeVar("F")
inference: Callable[[F], F] = torch.inference_mode()  # for each step, since steps move between threads


class TorchRuntime:
    def __init__(self, settings: TtsSettings, cores: int) -> None:
        self.device = choose_device("tts", settings.device, cuda_obstacle)
        if settings.precision == "int8" and self.device == "cuda":
            raise ConfigError("tts.precision: torch runs int8 on the CPU only; use fp16 on a GPU")
        self._precision = settings.precision
        self.step_tokens = STEP_TOKENS[self.device]
        # Half, so that a voice that is slower than real time cannot starve recognition.
        self.cores = 1 if self.device == "cuda" else min(max(cores // 2, 1), MOST_CORES)
        torch.set_num_threads(self.cores)
        transformers.logging.disable_progress_bar()

    def place_transformer(self, transformer: torch.nn.Module, usual_on_gpu: str) -> None:
        """In tts.precision. Everything else stays in fp32, where rounding would be heard as noise."""
        precision: str = self._precision
        if precision == "auto":
            precision = usual_on_gpu if self.device == "cuda" else "fp32"
        transformer.to(self.device, torch.float16 if precision == "fp16" else torch.float32)
        if precision == "int8":
            _quantise(transformer)

    def release(self) -> None:
        gc.collect()  # modules refer to themselves
        if self.device == "cuda":
            torch.cuda.empty_cache()


def fold_weight_norm(model: torch.nn.Module) -> None:
    """Otherwise every window computes each layer's weights again."""
    parametrize = torch.nn.utils.parametrize
    for module in list(model.modules()):
        if parametrize.is_parametrized(module, "weight"):
            parametrize.remove_parametrizations(module, "weight")


def cuda_obstacle() -> str | None:
    if torch.cuda.is_available():
        return None
    return f"torch {torch.__version__} cannot use it; install the torch build for your driver's CUDA version"


def _quantise(transformer: torch.nn.Module) -> None:
    for parent in list(transformer.modules()):
        for name, layer in list(parent.named_children()):
            if isinstance(layer, Conv1D):  # GPT-2's transposed linear layer, which torch would pass over
                linear = torch.nn.Linear(*layer.weight.shape, device="meta")
                linear.weight, linear.bias = torch.nn.Parameter(layer.weight.T.contiguous()), layer.bias
                setattr(parent, name, linear)
    scheme = {torch.nn.Linear: torch.ao.quantization.per_channel_dynamic_qconfig}
    with warnings.catch_warnings(action="ignore"):  # that torch means to move this to another package
        torch.ao.quantization.quantize_dynamic(transformer, scheme, inplace=True)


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
