"""Writes an ONNX graph whose weights go straight to a file beside it, never all in memory at once."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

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
