"""Finds out whether this CPU's quickest 8-bit products can be trusted. Without VNNI, x86's overflow."""

from functools import cache

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import InferenceSession

SIZE = 64


@cache
def products_overflow() -> bool:
    weights = numpy_helper.from_array(np.full((SIZE, SIZE), 127, np.int8), "weights")
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["values", "weights"], ["sums"])],
        "probe",
        [helper.make_tensor_value_info("values", TensorProto.UINT8, [SIZE, SIZE])],
        [helper.make_tensor_value_info("sums", TensorProto.INT32, [SIZE, SIZE])],
        [weights],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    session = InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    (sums,) = session.run(None, {"values": np.full((SIZE, SIZE), 255, np.uint8)})
    return bool((sums != SIZE * 255 * 127).any())
