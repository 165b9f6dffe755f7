"""Rewrites Silero VAD's graph for one window at a time, as plain matrix products.

The original is made of convolutions and an LSTM, whose kernels spend most of their time on set-up when the
input is this small. The weights and the arithmetic are the same.
"""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper, parser

STATE = 128
SAMPLES = 576

# The LSTM's gates are in ONNX's order: input, output, forget, cell.
_GRAPH = f"""
<ir_version: 8, opset_import: ["" : 17]>
silero (float[{SAMPLES}] input, float[1, {STATE}] h, float[1, {STATE}] c)
    => (float[1, 1] speech, float[1, {STATE}] next_h, float[1, {STATE}] next_c) {{
    frames = Gather(input, framing)
    spectrum = MatMul(frames, basis)
    squares = Mul(spectrum, spectrum)
    real, imaginary = Split<axis = 1>(squares)
    power = Add(real, imaginary)
    size = Sqrt(power)
    padded0 = Pad(size, edges)
    taps0 = Gather(padded0, around0)
    rows0 = Flatten(taps0)
    sum0 = Gemm(rows0, w0, b0)
    out0 = Relu(sum0)
    padded1 = Pad(out0, edges)
    taps1 = Gather(padded1, around1)
    rows1 = Flatten(taps1)
    sum1 = Gemm(rows1, w1, b1)
    out1 = Relu(sum1)
    row2 = Flatten<axis = 0>(out1)
    sum2 = Gemm(row2, w2, b2)
    out2 = Relu(sum2)
    sum3 = Gemm(out2, w3, b3)
    out3 = Relu(sum3)
    both = Concat<axis = 1>(out3, h)
    gates = Gemm(both, w4, b4)
    i, o, f, g = Split<axis = 1>(gates)
    let_in = Sigmoid(i)
    let_out = Sigmoid(o)
    kept = Sigmoid(f)
    offered = Tanh(g)
    new = Mul(let_in, offered)
    old = Mul(kept, c)
    next_c = Add(new, old)
    shown = Tanh(next_c)
    next_h = Mul(let_out, shown)
    positive = Relu(next_h)
    logit = Gemm(positive, w5, b5)
    speech = Sigmoid(logit)
}}
"""


def one_window_graph(file: Path) -> onnx.ModelProto:
    original = onnx.load(file).graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in original.initializer}
    lstm = next(node for node in original.node if node.op_type == "LSTM")
    of_input, of_state, biases = (stored[name][0] for name in lstm.input[1:4])
    reach = 128 * np.arange(4)[:, None] + np.arange(256)
    tensors: dict[str, NDArray[np.generic]] = {
        "framing": np.minimum(reach, 2 * (SAMPLES - 1) - reach),  # reflected past the end
        "basis": stored["encoder.feature_extractor.forward_basis_buffer"][:, 0].T,
        "edges": np.array([1, 0, 1, 0], np.int64),
        "around0": np.arange(4)[:, None] + np.arange(3),
        "around1": np.array([[0], [2]]) + np.arange(3),
        "w4": np.hstack([of_input, of_state]).T,
        "b4": biases.reshape(2, -1).sum(axis=0),
        "w5": stored["decoder.conv1d.weight"][0],
        "b5": stored["decoder.conv1d.bias"],
    }
    # The later layers are so short that their outer taps see only padding.
    for layer, taps in enumerate([slice(3), slice(3), slice(1, 3), slice(1, 2)]):
        kernel = stored[f"encoder.conv_layers.{layer}.weight"][:, :, taps]
        tensors[f"w{layer}"] = kernel.transpose(2, 1, 0).reshape(-1, len(kernel))
        tensors[f"b{layer}"] = stored[f"encoder.conv_layers.{layer}.bias"]
    model = parser.parse_model(_GRAPH)
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in tensors.items())
    return model
