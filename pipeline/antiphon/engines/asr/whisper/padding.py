"""Makes Whisper's padding cheap: one position of silence stands for several.

Whisper needs seconds of silence to tell that speech is over, and each second costs as much as one of speech.
Neighbouring positions of silence are nearly alike, so only a sample of them is computed, and attention gives
each the weight of all that it stands for. Cached graphs are a released format, so they change as they load.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

from antiphon.audio.pcm import LISTEN_RATE

PER_SECOND = 50  # the encoder's positions
MOST = 30 * PER_SECOND
DENSE = 15  # positions after the audio that are all computed
STRIDE = 12
SHORT, SHORT_STRIDE = 90, 6  # beside a word or two, a coarse sample of silence can drown the speech
SPAN = 1.6  # times the padding asked for: a sample needs this much more to lose no words

BIAS = "attention_bias"
_BIAS_INPUT = 5  # of MultiHeadAttention


@dataclass(frozen=True)
class Window:
    """The positions that are computed for some audio."""

    dense: int
    positions: NDArray[np.int64]
    stride: int

    @classmethod
    def of(cls, samples: int, padding_s: float, exact: bool = False) -> Self:
        dense = min(samples * PER_SECOND // LISTEN_RATE + DENSE, MOST)
        stride, span = (1, 1) if exact else (SHORT_STRIDE if dense < SHORT else STRIDE, SPAN)
        end = min(dense + round(span * padding_s * PER_SECOND), MOST)
        sampled = np.arange(dense + stride // 2, end, stride)
        return cls(dense, np.concatenate([np.arange(dense), sampled]).astype(np.int64), stride)

    @property
    def frames(self) -> int:
        """Of features: enough for one whole position of silence after the dense ones."""
        return 2 * (self.dense + 2)

    def encoder_inputs(self) -> dict[str, NDArray[np.generic]]:
        sources = np.minimum(self.positions, self.dense)
        return {"positions": self.positions, "sources": sources, BIAS: self.bias(len(self.positions))}

    def bias(self, queries: int) -> NDArray[np.float32]:
        bias = np.zeros((1, 1, queries, len(self.positions)), np.float32)
        bias[..., self.dense :] = np.log(self.stride)
        return bias


def sampling_encoder(file: Path) -> onnx.ModelProto:
    """The encoder, taking `Window.encoder_inputs` beside its features."""
    model = onnx.load(file, load_external_data=False)
    graph = model.graph
    for name in ("positions", "sources"):
        graph.input.append(helper.make_tensor_value_info(name, TensorProto.INT64, ["computed"]))
    placing = next(node for node in graph.node if node.op_type == "Slice")
    placing.CopyFrom(helper.make_node("Gather", [placing.input[0], "positions"], list(placing.output)))
    at, turning = next((at, node) for at, node in enumerate(graph.node) if node.op_type == "Transpose")
    choosing = helper.make_node("Gather", ["convolved", "sources"], list(turning.output), axis=1)
    turning.output[0] = "convolved"
    graph.node.insert(at + 1, choosing)
    return _with_bias(model)


def sampling_decoder(file: Path) -> onnx.ModelProto:
    """The decoder, taking `Window.bias` for its attention to the audio."""
    return _with_bias(onnx.load(file, load_external_data=False))


def _with_bias(model: onnx.ModelProto) -> onnx.ModelProto:
    model.graph.input.append(helper.make_tensor_value_info(BIAS, TensorProto.FLOAT, [1, 1, "from", "to"]))
    for node in model.graph.node:
        # Attention to the text has more inputs, for its cache.
        if node.op_type == "MultiHeadAttention" and len(node.input) <= _BIAS_INPUT:
            node.input.extend([""] * (_BIAS_INPUT - len(node.input)) + [BIAS])
    return model
