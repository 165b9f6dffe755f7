"""Writes a Whisper checkpoint as two int8 ONNX graphs: one reads a window, the other continues a text."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto

from antiphon.engines.asr.whisper.checkpoint import Checkpoint
from antiphon.engines.runtime.onnx_graph import BLOCK_SIZES, CONTRIB, Floats, Graph, quantise

PARTS = ("key", "value")


def write_graphs(checkpoint: Checkpoint, folder: Path) -> None:
    for name, half in (("encoder", _Encoder), ("decoder", _Decoder)):
        with (folder / f"{name}.onnx.data").open("wb") as data:
            graph = Graph(data)
            half(graph, checkpoint).write()
            graph.save(folder / f"{name}.onnx")


class _Half(ABC):
    """Reads like a forward pass, but each line adds nodes to the graph and returns their output's name."""

    def __init__(self, graph: Graph, checkpoint: Checkpoint) -> None:
        self.graph, self.op = graph, graph.op
        self.config, self.weights = checkpoint.config, checkpoint.weights
        self.heads: int = self.config["decoder_attention_heads"]
        self.head_size = self.weights["decoder.layer_norm.weight"].size // self.heads

    def constant(self, name: str) -> str:
        return self.graph.weight([self.weights[name]])

    def by_head(self, length: str) -> list[int | str]:
        return [1, self.heads, length, self.head_size]

    def attend(self, name: str, inputs: list[str], heads: int, **more: Any) -> str:
        attended = self.op("MultiHeadAttention", *inputs, domain=CONTRIB, num_heads=heads, **more)
        return self.linear(attended, f"{name}.out_proj")

    def project(self, hidden: str, name: str) -> list[str]:
        return [self.linear(hidden, f"{name}.{part}_proj") for part in "qkv"]

    def feed_forward(self, hidden: str, layer: str) -> str:
        wide = self.linear(self.norm(hidden, f"{layer}.final_layer_norm"), f"{layer}.fc1")
        return self.op("Add", hidden, self.linear(self.op("Gelu", wide), f"{layer}.fc2"))

    def norm(self, hidden: str, name: str) -> str:
        return self.op("LayerNormalization", hidden, *map(self.constant, (f"{name}.weight", f"{name}.bias")))

    def linear(self, hidden: str, name: str) -> str:
        bias = self.constant(f"{name}.bias") if f"{name}.bias" in self.weights else ""
        return self.multiply(hidden, self.weights[f"{name}.weight"], bias)

    @abstractmethod
    def multiply(self, hidden: str, rows: Floats, bias: str) -> str: ...


class _Encoder(_Half):
    """Gives each decoder layer's keys and values, so that they are computed once for a window."""

    def write(self) -> None:
        bands = self.weights["encoder.conv1.weight"].shape[1]
        hidden = self.graph.input("features", TensorProto.FLOAT, [1, bands, "frames"])
        for name, stride in (("encoder.conv1", 1), ("encoder.conv2", 2)):
            kernel = map(self.constant, (f"{name}.weight", f"{name}.bias"))
            hidden = self.op("Gelu", self.op("Conv", hidden, *kernel, pads=[1, 1], strides=[stride]))
        span = self.graph.integers([0]), self.op("Shape", hidden, start=2)
        positions = self.op("Slice", self.constant("encoder.embed_positions.weight"), *span)
        hidden = self.op("Add", self.op("Transpose", hidden, perm=[0, 2, 1]), positions)
        for number in range(self.config["encoder_layers"]):
            layer = f"encoder.layers.{number}"
            name = f"{layer}.self_attn"
            projected = self.project(self.norm(hidden, f"{name}_layer_norm"), name)
            attended = self.attend(name, projected, self.config["encoder_attention_heads"])
            hidden = self.feed_forward(self.op("Add", hidden, attended), layer)
        hidden = self.norm(hidden, "encoder.layer_norm")
        for number in range(self.config["decoder_layers"]):
            for part in PARTS:
                flat = self.linear(hidden, f"decoder.layers.{number}.encoder_attn.{part[0]}_proj")
                split = self.op("Reshape", flat, self.graph.integers([0, 0, self.heads, -1]))
                output = self.graph.output(f"heard.{number}.{part}", self.by_head("positions"))
                self.op("Transpose", split, outputs=[output], perm=[0, 2, 1, 3])

    def multiply(self, hidden: str, rows: Floats, bias: str) -> str:
        """The quickest product for hundreds of positions. It rounds them all on one scale, and a few of
        Whisper's are huge, so each is levelled first."""
        peak = self.op("ReduceMax", self.op("Abs", hidden), self.graph.integers([-1]))
        peak = self.op("Max", peak, self.graph.weight([np.array([1e-6], np.float32)]))
        scales = np.maximum(np.abs(rows).max(1), 1e-12) / np.float32(127)
        weights = [self.graph.weight([part]) for part in (np.rint(rows.T / scales).astype(np.int8), scales)]
        product = self.op("DynamicQuantizeMatMul", self.op("Div", hidden, peak), *weights, domain=CONTRIB)
        product = self.op("Mul", product, peak)
        return self.op("Add", product, bias) if bias else product


class _Decoder(_Half):
    def write(self) -> None:
        tokens = self.graph.input("tokens", TensorProto.INT64, [1, "new"])
        positions = self.graph.input("positions", TensorProto.INT64, ["new"])
        table = self.graph.weight([self.weights["decoder.embed_tokens.weight"].astype(np.float16)])
        embedded = self.op("Cast", self.op("Gather", table, tokens), to=TensorProto.FLOAT)
        placed = self.op("Gather", self.constant("decoder.embed_positions.weight"), positions)
        hidden = self.op("Add", embedded, placed)
        self.graph.output("logits", [1, "wanted", self.config["vocab_size"]])
        for number in range(self.config["decoder_layers"]):
            hidden = self.op("Add", hidden, self.recall(hidden, number))
            hidden = self.op("Add", hidden, self.listen(hidden, number))
            hidden = self.feed_forward(hidden, f"decoder.layers.{number}")
        wanted = self.op("Gather", hidden, self.graph.input("wanted", TensorProto.INT64, ["wanted"]), axis=1)
        head = "proj_out" if "proj_out.weight" in self.weights else "decoder.embed_tokens"
        self.op("Identity", self.linear(self.norm(wanted, "decoder.layer_norm"), head), outputs=["logits"])

    def recall(self, hidden: str, number: int) -> str:
        name = f"decoder.layers.{number}.self_attn"
        present = [self.graph.output(f"present.{number}.{part}", self.by_head("total")) for part in PARTS]
        projected = self.project(self.norm(hidden, f"{name}_layer_norm"), name)
        inputs = [*projected, "", "", "", *self.given("past", number)]
        return self.attend(name, inputs, self.heads, outputs=[f"{name}.attended", *present], unidirectional=1)

    def listen(self, hidden: str, number: int) -> str:
        name = f"decoder.layers.{number}.encoder_attn"
        query = self.linear(self.norm(hidden, f"{name}_layer_norm"), f"{name}.q_proj")
        return self.attend(name, [query, *self.given("heard", number)], self.heads)

    def given(self, kind: str, number: int) -> list[str]:
        shape = self.by_head(kind)
        return [self.graph.input(f"{kind}.{number}.{part}", TensorProto.FLOAT, shape) for part in PARTS]

    def multiply(self, hidden: str, rows: Floats, bias: str) -> str:
        """As quick for a few tokens, and more exact."""
        weights = [self.graph.weight([part]) for part in quantise(rows, 8)]
        shape = {"N": len(rows), "K": rows.shape[1], "bits": 8, "block_size": BLOCK_SIZES[8]}
        return self.op(
            "MatMulNBits", hidden, *weights, "", "", bias, domain=CONTRIB, accuracy_level=4, **shape
        )
