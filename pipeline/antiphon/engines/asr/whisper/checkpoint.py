"""A Whisper model as its makers publish it: config.json and safetensors files."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from numpy.typing import NDArray

from antiphon.engines.runtime.store import Source
from antiphon.errors import ModelError

Weights = dict[str, NDArray[np.float32]]

_SHARD_INDEX = "model.safetensors.index.json"


@dataclass(frozen=True)
class Checkpoint:
    config: dict[str, Any]
    weights: Weights


def read_checkpoint(source: Source, files: list[str]) -> Checkpoint:
    config = _read_json(source, "config.json")
    if config.get("model_type") != "whisper" or not {"model.safetensors", _SHARD_INDEX} & set(files):
        raise ModelError(
            f"{source.setting}: '{source.name}' is not a Whisper model in safetensors or CTranslate2 "
            "format; try openai/whisper-base"
        )
    if "generation_config.json" in files:
        config |= _read_json(source, "generation_config.json")
    shards = ["model.safetensors"]
    if shards[0] not in files:
        shards = sorted(set(_read_json(source, _SHARD_INDEX)["weight_map"].values()))
    weights = {name: array for shard in shards for name, array in _read_shard(source.fetch(shard)).items()}
    return Checkpoint(config, weights)


def _read_json(source: Source, file: str) -> Any:
    return json.loads(source.fetch(file).read_bytes())


def _read_shard(path: Path) -> Weights:
    weights = {}
    for name, tensor in safetensors.deserialize(path.read_bytes()):  # type: ignore[no-untyped-call]
        if tensor["dtype"] == "BF16":  # which NumPy lacks: it is the top half of a float32
            array = (np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
        else:
            array = np.frombuffer(tensor["data"], {"F16": "<f2", "F32": "<f4"}[tensor["dtype"]])
        weights[name.removeprefix("model.")] = array.astype(np.float32, copy=False).reshape(tensor["shape"])
    return weights
