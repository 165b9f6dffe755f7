"""Where torch runs a voice, and how precisely."""

import gc
import warnings
from collections.abc import Callable
from typing import TypeVar

import torch
import transformers
from transformers.pytorch_utils import Conv1D

from antiphon.engines.cuda import choose_device
from antiphon.errors import ConfigError
from antiphon.settings import TtsSettings

MOST_CORES = 4
# Prompt tokens read in one step. A GPU takes as long over one as over hundreds.
STEP_TOKENS = {"cpu": 32, "cuda": 1024}

F = TypeVar("F")
inference: Callable[[F], F] = torch.inference_mode()  # for each step, since steps move between threads


class Runtime:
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
