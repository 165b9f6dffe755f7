"""Runs a decoder graph on ONNX Runtime, over a KV cache that it extends in place."""

import json
import math
import mmap
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from onnxruntime import IOBinding

from antiphon.engines.runtime.onnx_session import open_session
from antiphon.errors import ModelError

CONFIG = "genai_config.json"
WANTED = "logit_positions"  # an input of the graphs that we write; ready-made ones score every position

Logits = NDArray[np.float32]


@dataclass(eq=False)
class KvCache:
    """The keys and values of `tokens`. Shortening that list is all it takes to rewind."""

    tensors: NDArray[np.floating]  # tensor, batch, head, position, channel
    binding: IOBinding  # points the graph's past and present alike at `tensors`
    tokens: list[int] = field(default_factory=list)

    def copy_from(self, other: "KvCache", length: int) -> None:
        """Grow to the first `length` tokens of `other`, which begins with what this already holds."""
        missing = slice(len(self.tokens), length)
        self.tensors[..., missing, :] = other.tensors[..., missing, :]
        self.tokens += other.tokens[missing]


class Decoder:
    def __init__(self, folder: Path, context: int, threads: int) -> None:
        try:
            config = json.loads((folder / CONFIG).read_bytes())
            model, decoder = config["model"], config["model"]["decoder"]
            self.context: int = min(context, model["context_length"])
            self.stop_tokens: set[int] = set(np.ravel(model["eos_token_id"]).tolist())
            self._tensor_shape = (1, decoder["num_key_value_heads"], self.context, decoder["head_size"])
            file, layers = decoder["filename"], range(decoder["num_hidden_layers"])
            in_place = config["search"]["past_present_share_buffer"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ModelError(
                f"llm.model: {folder / CONFIG} is unusable ({error!r}); fetch it again"
            ) from error

        self._session = open_session(folder / file, threads)
        self._inputs = {value.name: value.type for value in self._session.get_inputs()}
        tensors = [f"{layer}.{part}" for layer in layers for part in ("key", "value")]
        self._pasts = [f"past_key_values.{tensor}" for tensor in tensors]
        self._presents = [f"present.{tensor}" for tensor in tensors]
        required = {"input_ids", "attention_mask", *self._pasts}
        if not in_place or self._inputs.keys() - {"position_ids", WANTED} != required:
            raise ModelError(
                f"llm.model: {folder} is not a plain text decoder with a shared KV buffer; use the model's "
                "CPU build or its safetensors, or serve it and set llm.engine=openai and llm.base_url"
            )

    def new_cache(self) -> KvCache:
        half = self._inputs[self._pasts[0]] == "tensor(float16)"
        dtype = np.dtype(np.float16 if half else np.float32)
        shape = (len(self._pasts), *self._tensor_shape)
        # Small pages become resident as they are written. NumPy asks for huge ones, which all soon would.
        tensors = np.frombuffer(mmap.mmap(-1, math.prod(shape) * dtype.itemsize), dtype).reshape(shape)
        binding = self._session.io_binding()
        binding.bind_output("logits")
        for past, present, tensor in zip(self._pasts, self._presents, tensors, strict=True):
            place = ("cpu", 0, dtype, tensor.shape, tensor.ctypes.data)
            binding.bind_input(past, *place)
            binding.bind_output(present, *place)
        return KvCache(tensors, binding)

    def read(self, cache: KvCache, tokens: Sequence[int]) -> None:
        """Append `tokens` to the cache."""
        self._run(cache, tokens, wanted=[])

    def predict(self, cache: KvCache, tokens: Sequence[int]) -> Logits:
        """Append `tokens` to the cache, and score every token that could follow them."""
        logits: Logits = self.predict_along(cache, tokens, [])[0]
        return logits

    def predict_along(self, cache: KvCache, tokens: Sequence[int], guess: Sequence[int]) -> Logits:
        """As `predict`, with a further row of scores after each token of `guess`, which is appended too."""
        wanted = list(range(len(tokens) - 1, len(tokens) + len(guess)))
        return self._run(cache, [*tokens, *guess], wanted)[0, -len(wanted) :]

    def _run(self, cache: KvCache, tokens: Sequence[int], wanted: list[int]) -> Logits:
        start, end = len(cache.tokens), len(cache.tokens) + len(tokens)
        feed = {
            "input_ids": np.array([tokens], np.int64),
            "attention_mask": np.ones((1, end), np.int64),
            "position_ids": np.arange(start, end, dtype=np.int64)[None],
            WANTED: np.array(wanted, np.int64),
        }
        for name in feed.keys() & self._inputs.keys():
            cache.binding.bind_cpu_input(name, feed[name])
        cache.binding.bind_output("logits")  # afresh, since its shape changes
        self._session.run_with_iobinding(cache.binding)
        cache.tokens += tokens
        return np.asarray(cache.binding.get_outputs()[0].numpy(), np.float32)
