"""Writes an ONNX graph with quantised weights, which go straight to a file and are never all in memory."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

Floats = NDArray[np.float32]

CONTRIB = "com.microsoft"
ALIGNMENT = 64


class Graph:
    def __init__(self, data: BinaryIO) -> None:
        self._data = data
        self._graph = onnx.GraphProto(name="decoder")

    def input(self, name: str, kind: int, shape: Sequence[int | str]) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def output(self, name: str, shape: Sequence[int | str]) -> str:
        self._graph.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        return name

    def integers(self, values: int | list[int]) -> str:
        """A small constant, kept in the graph where shape inference can read it."""
        name = f"constant.{len(self._graph.initializer)}"
        self._graph.initializer.append(onnx.numpy_helper.from_array(np.array(values, np.int64), name))
        return name

    def weight(self, parts: Iterable[NDArray[Any]]) -> str:
        """One tensor, given as consecutive runs of its rows."""
        self._data.write(bytes(-self._data.tell() % ALIGNMENT))
        start, height = self._data.tell(), 0
        for part in parts:
            self._data.write(part.tobytes())
            height += len(part)
        tensor = self._graph.initializer.add(
            name=f"weight.{len(self._graph.initializer)}",
            data_type=helper.np_dtype_to_tensor_dtype(part.dtype),
            dims=[height, *part.shape[1:]],
            data_location=onnx.TensorProto.EXTERNAL,
        )
        place = {"location": Path(self._data.name).name, "offset": start, "length": self._data.tell() - start}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        return str(tensor.name)

    def fresh_name(self) -> str:
        return f"value.{len(self._graph.node)}"

    def op(self, kind: str, *inputs: str, outputs: Sequence[str] = (), **attributes: Any) -> str:
        """Add a node, and name its first output."""
        outputs = outputs or [self.fresh_name()]
        self._graph.node.append(helper.make_node(kind, inputs, outputs, **attributes))
        return outputs[0]

    def save(self, path: Path) -> None:
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(CONTRIB, 1)]
        model = helper.make_model(self._graph, opset_imports=opsets, ir_version=10)
        path.write_bytes(model.SerializeToString())


BLOCK_SIZES = {4: 32, 8: 64}  # by bits a weight; larger blocks run faster and round more coarsely


def quantise(rows: Floats, bits: int) -> tuple[NDArray[np.uint8], Floats]:
    """Packed codes and one scale for each block of a row: weight = (code - 2 ** (bits - 1)) * scale."""
    size, half = BLOCK_SIZES[bits], 1 << (bits - 1)
    blocks = np.pad(rows, [(0, 0), (0, -rows.shape[1] % size)]).reshape(len(rows), -1, size)
    # The codes reach one step further below zero than above, so the peak goes there, whatever its sign.
    peaks = np.take_along_axis(blocks, np.abs(blocks).argmax(-1, keepdims=True), -1)
    scales = (peaks / -half).astype(np.float32)
    levels = np.rint(blocks / np.where(scales == 0, 1, scales)).clip(-half, half - 1)
    codes = (levels + half).astype(np.uint8)
    if bits == 4:
        codes = codes[..., ::2] | codes[..., 1::2] << 4
    return codes, scales[..., 0]
