"""Turns a Llama-style checkpoint into a folder laid out like ONNX Runtime GenAI's, without torch."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from antiphon.engines.llm.embedded.checkpoint import Architecture, Weights
from antiphon.engines.llm.embedded.decoder import CONFIG, WANTED
from antiphon.engines.runtime.onnx_graph import BLOCK_SIZES, CONTRIB, Graph, quantise
from antiphon.engines.runtime.store import Source

EMBEDDINGS = "model.embed_tokens"
# The value projections are a small part of a model, but at four bits they cause much of its error.
SENSITIVE_BITS = 8
RESCORED = 16  # tokens


def convert(source: Source, folder: Path) -> None:
    shape = Architecture.of(source)
    with (folder / "model.onnx.data").open("wb") as data:
        graph = Graph(data)
        _Transformer(graph, shape, Weights(source)).write()
        graph.save(folder / "model.onnx")
    decoder = {
        "filename": "model.onnx",
        "num_hidden_layers": shape.layers,
        "num_key_value_heads": shape.kv_heads,
        "head_size": shape.head_size,
    }
    model = {"context_length": shape.context, "eos_token_id": _stop_tokens(source), "decoder": decoder}
    (folder / CONFIG).write_text(json.dumps({"model": model, "search": {"past_present_share_buffer": True}}))


def _stop_tokens(source: Source) -> list[int]:
    tokens: set[int] = set()
    for file in {"config.json", "generation_config.json"}.intersection(source.files()):
        if (named := json.loads(source.fetch(file).read_bytes()).get("eos_token_id")) is not None:
            tokens.update(np.ravel(named).tolist())
    return sorted(tokens)


class _Transformer:
    """Reads like a forward pass, but each line adds nodes to the graph and returns their output's name."""

    def __init__(self, graph: Graph, shape: Architecture, weights: Weights) -> None:
        self.graph, self.shape, self.weights = graph, shape, weights
        self.op = graph.op
        self.tokens = graph.input("input_ids", TensorProto.INT64, [1, "new"])
        mask = graph.input("attention_mask", TensorProto.INT64, [1, "total"])
        length = self.op("Shape", mask, start=1)
        last = self.op("Sub", length, graph.integers([1]))
        self.extent = [self.op("Cast", value, to=TensorProto.INT32) for value in (last, length)]
        self.embeddings = self.table(EMBEDDINGS)
        angles = shape.rotary_angles()
        self.rotation = [graph.weight([turn(angles).astype(np.float32)]) for turn in (np.cos, np.sin)]

    def write(self) -> None:
        hidden = self.embed()
        for number in range(self.shape.layers):
            layer = f"model.layers.{number}"
            normed = self.norm(hidden, f"{layer}.input_layernorm")
            hidden = self.op("Add", hidden, self.attend(normed, number))
            if number == self.shape.layers - 1:
                # The cache is complete. The rest, with the huge head, is only for logits that are read.
                wanted = self.graph.input(WANTED, TensorProto.INT64, ["wanted"])
                hidden = self.op("Gather", hidden, wanted, axis=1)
            normed = self.norm(hidden, f"{layer}.post_attention_layernorm")
            hidden = self.op("Add", hidden, self.feed_forward(normed, layer))

        logits = self.score(self.norm(hidden, "model.norm"))
        self.op("Identity", logits, outputs=[self.graph.output("logits", [1, "wanted", "vocabulary"])])

    def embed(self) -> str:
        return self.scaled(self.look_up(self.embeddings, self.tokens), self.shape.embedding_scale)

    def score(self, hidden: str) -> str:
        """Four bits find the likeliest tokens, and their rows of the whole table then score them exactly."""
        is_tied = "lm_head.weight" not in self.weights.shapes
        rough = self.linear(hidden, EMBEDDINGS if is_tied else "lm_head", bits=4)
        likeliest = self.graph.fresh_name() + ".likeliest"
        self.op("TopK", rough, self.graph.integers([RESCORED]), outputs=[self.graph.fresh_name(), likeliest])
        rows = self.look_up(self.embeddings if is_tied else self.table("lm_head"), likeliest)
        last = self.graph.integers([-1])
        exact = self.op("Squeeze", self.op("MatMul", rows, self.op("Unsqueeze", hidden, last)), last)
        return self.scaled(
            self.op("ScatterElements", rough, likeliest, exact, axis=-1), self.shape.logit_scale
        )

    def table(self, name: str) -> str:
        # Not quantised: it is mapped from disk, so only the rows in use take memory.
        return self.graph.weight(rows.astype(np.float16) for rows in self.weights.rows(f"{name}.weight"))

    def look_up(self, table: str, tokens: str) -> str:
        return self.op("Cast", self.op("Gather", table, tokens), to=TensorProto.FLOAT)

    def scaled(self, hidden: str, factor: float) -> str:
        if factor == 1:
            return hidden
        return self.op("Mul", hidden, self.graph.weight([np.array([factor], np.float32)]))

    def attend(self, hidden: str, number: int) -> str:
        name, shape = f"model.layers.{number}.self_attn", self.shape
        query, key = self.linear(hidden, f"{name}.q_proj"), self.linear(hidden, f"{name}.k_proj")
        value = self.linear(hidden, f"{name}.v_proj", SENSITIVE_BITS)
        if f"{name}.q_norm.weight" in self.weights.shapes:
            query, key = self.norm_heads(query, f"{name}.q_norm"), self.norm_heads(key, f"{name}.k_norm")
        cache: list[int | str] = [1, shape.kv_heads, "capacity", shape.head_size]
        parts = ("key", "value")
        past = [
            self.graph.input(f"past_key_values.{number}.{part}", TensorProto.FLOAT, cache) for part in parts
        ]
        present = [self.graph.output(f"present.{number}.{part}", cache) for part in parts]
        attended = self.op(
            "GroupQueryAttention",
            *(query, key, value, *past, *self.extent, *self.rotation),
            outputs=[self.graph.fresh_name(), *present],
            domain=CONTRIB,
            num_heads=shape.heads,
            kv_num_heads=shape.kv_heads,
            do_rotary=int(number not in shape.unrotated),
            scale=shape.attention_scale,
        )
        return self.scaled(self.linear(attended, f"{name}.o_proj"), shape.residual_scale)

    def feed_forward(self, hidden: str, layer: str) -> str:
        if f"{layer}.shared_mlp.input_linear.weight" in self.weights.shapes:
            both, down = self.linear(hidden, f"{layer}.shared_mlp.input_linear"), "shared_mlp.output_linear"
            gate, up = f"{layer}.gate", f"{layer}.up"
            self.op("Split", both, outputs=[gate, up], axis=-1, num_outputs=2)
        else:
            gate, up = (self.linear(hidden, f"{layer}.mlp.{part}_proj") for part in ("gate", "up"))
            down = "mlp.down_proj"
        silu = self.op("QuickGelu", gate, domain=CONTRIB, alpha=1.0)
        return self.scaled(
            self.linear(self.op("Mul", silu, up), f"{layer}.{down}"), self.shape.residual_scale
        )

    def norm(self, hidden: str, name: str) -> str:
        gain = self.graph.weight([self.weights.vector(f"{name}.weight")])
        return self.op("SimplifiedLayerNormalization", hidden, gain, axis=-1, epsilon=self.shape.epsilon)

    def norm_heads(self, hidden: str, name: str) -> str:
        heads = self.op("Reshape", hidden, self.graph.integers([0, 0, -1, self.shape.head_size]))
        return self.op("Reshape", self.norm(heads, name), self.graph.integers([0, 0, -1]))

    def linear(self, hidden: str, name: str, bits: int | None = None) -> str:
        bits = bits or self.shape.bits
        height, width = self.weights.shapes[f"{name}.weight"]
        scales = []

        def codes() -> Iterator[NDArray[np.uint8]]:
            for rows in self.weights.rows(f"{name}.weight"):
                packed, scale = quantise(rows, bits)
                scales.append(scale)
                yield packed

        product = self.op(
            "MatMulNBits",
            *(hidden, self.graph.weight(codes()), self.graph.weight(scales)),
            domain=CONTRIB,
            K=width,
            N=height,
            bits=bits,
            block_size=BLOCK_SIZES[bits],
            accuracy_level=4,  # int8 arithmetic
        )
        if f"{name}.bias" not in self.weights.shapes:
            return product
        return self.op("Add", product, self.graph.weight([self.weights.vector(f"{name}.bias")]))
