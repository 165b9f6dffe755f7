"""Cuts a Piper (VITS) graph into the part that needs the whole text and those that can run in windows.

    phonemes -> encoder -> flow -> coarse vocoder -> fine vocoder -> audio

A window must be computed with context on either side, which is then thrown away. The flow needs about 32
frames, the coarse vocoder 11 and the fine one 2, while their cost runs the other way: hence three stages.
The cuts are found from the graph's structure, since node names change with the exporter.
"""

import math
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import onnx
import onnxruntime
from onnx import NodeProto

TEXT_INPUTS = ("input", "input_lengths", "scales")
DURATIONS = "durations"
# These treat every frame alike, and look no further than a convolution's kernel.
LOCAL_OPS = {
    *("Conv", "ConvTranspose", "Add", "Sub", "Mul", "Div", "Neg", "Exp", "Tanh", "Sigmoid", "LeakyRelu"),
    *("Slice", "Split", "Concat", "Squeeze", "Unsqueeze", "Identity", "Cast", "Shape", "ConstantOfShape"),
}


class UnfamiliarGraphError(Exception):
    """It can only run whole."""


class Cut(NamedTuple):
    name: str
    context: int  # input positions that a window needs on each side
    upsampling: int  # output positions for each of those


def write_stages(original: Path, folder: Path) -> list[Cut]:
    """Write each stage's graph. One that cannot be cut is written whole, as the encoder."""
    model = onnx.load(original)
    audio = model.graph.output[0].name
    ceilings = [node.output[0] for node in model.graph.node if node.op_type == "Ceil"]
    timing = [DURATIONS] if len(ceilings) == 1 else []
    if timing:
        model.graph.node.append(onnx.helper.make_node("Identity", ceilings, timing))
    nodes = list(model.graph.node)
    try:
        prior, (latent, coarse) = _find_prior(nodes), _find_vocoder(nodes)
        masks = _find_masks(nodes, prior, latent)
        stages = {"flow": ([prior, *masks], latent), "coarse": ([latent], coarse), "fine": ([coarse], audio)}
        cuts = [Cut(name, *_measure(nodes, inputs, output)) for name, (inputs, output) in stages.items()]
    except UnfamiliarGraphError:
        _write(model, [], [audio, *timing], folder / "encoder.onnx")
        return []
    _write(model, [], [prior, *masks, *timing], folder / "encoder.onnx")
    for name, (inputs, output) in stages.items():
        _write(model, inputs, [output], folder / f"{name}.onnx")
    return cuts


def _find_prior(nodes: list[NodeProto]) -> str:
    """Mean plus noise: the last random draw, which must happen once for all windows."""
    draws = [node.output[0] for node in nodes if node.op_type.startswith("RandomNormal")]
    noisy = _downstream(nodes, draws[-1:])
    for node in nodes:
        if node.op_type == "Add" and node.output[0] in noisy:
            return str(node.output[0])
    raise UnfamiliarGraphError


def _find_vocoder(nodes: list[NodeProto]) -> tuple[str, str]:
    """What enters the convolution before the first upsampling, and what enters the second upsampling."""
    makers = {output: node for node in nodes for output in node.output}
    upsamplers = [node for node in nodes if node.op_type == "ConvTranspose"]
    node = upsamplers[0] if len(upsamplers) > 1 else None
    while node and node.input:
        if node.op_type == "Conv":
            return node.input[0], upsamplers[1].input[0]
        node = makers.get(node.input[0])
    raise UnfamiliarGraphError


def _find_masks(nodes: list[NodeProto], prior: str, latent: str) -> list[str]:
    """The flow multiplies by a mask of the frames in use, which the encoder casts from booleans."""
    from_prior = _downstream(nodes, [prior])
    factors = {
        name
        for node in _upstream(nodes, [latent], [prior])
        if node.op_type == "Mul" and node.output[0] in from_prior
        for name in node.input
    }
    candidates = (factors - from_prior) & _downstream(nodes, TEXT_INPUTS)
    return [node.output[0] for node in nodes if node.op_type == "Cast" and node.output[0] in candidates]


def _measure(nodes: list[NodeProto], inputs: list[str], end: str) -> tuple[int, int]:
    """How far each way the stage from `inputs` to `end` sees, and by how much it upsamples."""
    reach, upsampling = dict.fromkeys(inputs, 0.0), dict.fromkeys(inputs, 1)
    for node in _upstream(nodes, [end], inputs):
        if any(name in TEXT_INPUTS for name in node.input):
            raise UnfamiliarGraphError
        known = [name for name in node.input if name in reach]
        if not known:
            continue
        if node.op_type not in LOCAL_OPS:
            raise UnfamiliarGraphError
        seen, scale = max(reach[name] for name in known), upsampling[known[0]]
        if node.op_type in ("Conv", "ConvTranspose"):
            shape = {attribute.name: attribute.ints[0] for attribute in node.attribute if attribute.ints}
            if "kernel_shape" not in shape:
                raise UnfamiliarGraphError
            span, padding = (shape["kernel_shape"] - 1) * shape.get("dilations", 1), shape.get("pads", 0)
            scale *= shape.get("strides", 1)
            seen += max(padding, span - padding) / scale
        for name in node.output:
            reach[name], upsampling[name] = seen, scale
    if end not in reach:
        raise UnfamiliarGraphError
    return math.ceil(reach[end]), upsampling[end]


def _downstream(nodes: list[NodeProto], sources: Collection[str]) -> set[str]:
    found = set(sources)
    for node in nodes:
        if not found.isdisjoint(node.input):
            found.update(node.output)
    return found


def _upstream(nodes: list[NodeProto], outputs: list[str], given: list[str]) -> list[NodeProto]:
    """The nodes that compute `outputs` when the tensors in `given` are at hand."""
    wanted, found = set(outputs), []
    for node in reversed(nodes):
        if any(name in wanted and name not in given for name in node.output):
            found.append(node)
            wanted.update(node.input)
    return found[::-1]


def _write(model: onnx.ModelProto, inputs: list[str], outputs: list[str], target: Path) -> None:
    def floats(names: list[str]) -> list[onnx.ValueInfoProto]:
        return [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names]

    nodes = _upstream(list(model.graph.node), outputs, inputs)
    used = {name for node in nodes for name in node.input}
    graph = onnx.helper.make_graph(
        nodes,
        target.stem,
        [*floats(inputs), *(value for value in model.graph.input if value.name in used)],
        floats(outputs),
        [weights for weights in model.graph.initializer if weights.name in used],
    )
    stage = onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    # Folding thousands of constants now shortens every later start, and suits any processor.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(target)
    options.log_severity_level = 3
    onnxruntime.InferenceSession(stage.SerializeToString(), options, providers=["CPUExecutionProvider"])
