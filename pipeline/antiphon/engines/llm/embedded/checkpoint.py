"""A Llama-style model as its makers publish it: config.json and safetensors files."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import ml_dtypes  # noqa: F401  (importing it teaches NumPy bfloat16)
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from antiphon.engines.runtime.onnx_graph import Floats
from antiphon.engines.runtime.store import Source
from antiphon.errors import ModelError

FAMILIES = ("llama", "mistral", "qwen2", "qwen3", "smollm3", "granite", "granitemoehybrid")
LONGEST_CONTEXT = 32768  # bounds the rotary tables; a CPU is far too slow well before this
VALUES_PER_READ = 1 << 21


def unsupported(source: Source, what: str) -> ModelError:
    return ModelError(
        f"{source.setting}: '{source.name}' {what}, which the embedded engine cannot run; serve it with "
        "vLLM or Ollama, and set llm.engine=openai and llm.base_url"
    )


@dataclass(frozen=True)
class Architecture:
    layers: int
    heads: int
    kv_heads: int
    head_size: int
    context: int
    epsilon: float
    rope: dict[str, Any]
    bits: int  # for most weights
    unrotated: frozenset[int]  # the layers that have no position embedding
    # Granite's four multipliers.
    attention_scale: float
    embedding_scale: float
    residual_scale: float
    logit_scale: float

    @classmethod
    def of(cls, source: Source) -> Self:
        config = json.loads(source.fetch("config.json").read_bytes())
        if (family := config.get("model_type")) not in FAMILIES:
            raise unsupported(source, f"has the architecture '{family}' rather than {', '.join(FAMILIES)}")
        if "quantization_config" in config:
            raise unsupported(source, "is already quantised for another runtime")
        if (activation := config.get("hidden_act", "silu")) != "silu":
            raise unsupported(source, f"uses the activation '{activation}'")
        if config.get("num_local_experts") or any(
            "attention" not in kind for kind in config.get("layer_types") or ()
        ):
            raise unsupported(source, "has Mamba layers or a mixture of experts")

        rope = {"rope_theta": config.get("rope_theta", 10_000)}
        rope |= config.get("rope_parameters") or config.get("rope_scaling") or {}
        scaling = rope.setdefault("rope_type", rope.get("type", "default"))
        if scaling not in ("default", "linear", "llama3"):
            raise unsupported(source, f"uses '{scaling}' rope scaling")

        # Within its window, sliding attention is the same as full attention.
        window = config.get("use_sliding_window", True) and config.get("sliding_window")
        heads, layers = config["num_attention_heads"], config["num_hidden_layers"]
        head_size = config.get("head_dim") or config["hidden_size"] // heads
        is_rotated = family != "granitemoehybrid" or config.get("position_embedding_type") == "rope"
        rotations = config.get("no_rope_layers") or [is_rotated] * layers
        return cls(
            layers=layers,
            heads=heads,
            kv_heads=config.get("num_key_value_heads") or heads,
            head_size=head_size,
            context=min(config["max_position_embeddings"], window or LONGEST_CONTEXT, LONGEST_CONTEXT),
            epsilon=config["rms_norm_eps"],
            rope=rope,
            # At four bits, a quarter of Granite 4.0 350M's likeliest tokens change.
            bits=8 if family.startswith("granite") else 4,
            unrotated=frozenset(number for number, rotates in enumerate(rotations) if not rotates),
            attention_scale=float(config.get("attention_multiplier", head_size**-0.5)),
            embedding_scale=config.get("embedding_multiplier", 1),
            residual_scale=config.get("residual_multiplier", 1),
            logit_scale=1 / config.get("logits_scaling", 1),
        )

    def rotary_angles(self) -> NDArray[np.float64]:
        """How far each pair of a head's channels is turned, at each position."""
        rope = self.rope
        speeds = float(rope["rope_theta"]) ** -(np.arange(0, self.head_size, 2) / self.head_size)
        if rope["rope_type"] == "linear":
            speeds /= rope["factor"]
        elif rope["rope_type"] == "llama3":
            # Slow channels are slowed further, fast ones are kept, and those between are blended.
            turns = rope["original_max_position_embeddings"] * speeds / (2 * np.pi)
            kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
            speeds *= kept + (1 - kept) / rope["factor"]
        return np.outer(np.arange(self.context), speeds)


class Weights:
    """Reads tensors a few rows at a time, so that a model of any size converts in little memory."""

    def __init__(self, source: Source) -> None:
        files = source.files()
        if "model.safetensors" in files:
            shards = ["model.safetensors"]
        elif "model.safetensors.index.json" in files:
            index = json.loads(source.fetch("model.safetensors.index.json").read_bytes())
            shards = sorted(set(index["weight_map"].values()))
        else:
            raise unsupported(source, "has its weights in a format other than safetensors")
        self._paths = {}
        self.shapes: dict[str, list[int]] = {}
        for path in map(source.fetch, shards):
            with safe_open(path, "numpy") as shard:
                for name in shard.keys():  # noqa: SIM118  (it is no dict)
                    self._paths[name] = path
                    self.shapes[name] = shard.get_slice(name).get_shape()

    def vector(self, name: str) -> Floats:
        return self._read(name, 0, self.shapes[name][0])

    def rows(self, name: str) -> Iterator[Floats]:
        height, width = self.shapes[name]
        step = max(1, VALUES_PER_READ // width)
        for start in range(0, height, step):
            yield self._read(name, start, min(start + step, height))

    def _read(self, name: str, start: int, stop: int) -> Floats:
        # The file is mapped while it is open, and every page read stays resident until it closes.
        with safe_open(self._paths[name], "numpy") as shard:
            return np.asarray(shard.get_slice(name)[start:stop], np.float32)
