"""Cuts a Piper (VITS) graph into the part that needs the whole text and the two that can run in windows.

    phonemes -> encoder -> prior -> flow -> latent -> vocoder -> audio

The cuts are found from the graph's structure, since node names change with the exporter.
"""

import math
from collections.abc import Collection
from pathlib import Path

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


def write_stages(original: Path, folder: Path) -> dict[str, int]:
    """Write the stages' graphs, and return the frames of context that each windowed one needs a side.

    A graph that cannot be cut is written whole as the encoder, and has no windowed stages.
    """
    model = onnx.load(original)
    audio = model.graph.output[0].name
    ceilings = [node.output[0] for node in model.graph.node if node.op_type == "Ceil"]
    if len(ceilings) == 1:
        model.graph.node.append(onnx.helper.make_node("Identity", ceilings, [DURATIONS]))
    timing = [DURATIONS] if len(ceilings) == 1 else []
    nodes = list(model.graph.node)
    try:
        prior, latent = _find_prior(nodes), _find_latent(nodes)
        framed, flow_context = _trace(nodes, prior, latent)
        also_framed, vocoder_context = _trace(nodes, latent, audio)
        if also_framed != [latent]:
            raise UnfamiliarGraphError
    except UnfamiliarGraphError:
        _write(model, [], [audio, *timing], folder / "encoder.onnx")
        return {}
    _write(model, [], [*framed, *timing], folder / "encoder.onnx")
    _write(model, framed, [latent], folder / "flow.onnx")
    _write(model, [latent], [audio], folder / "vocoder.onnx")
    return {"flow": flow_context, "vocoder": vocoder_context}


def _find_prior(nodes: list[NodeProto]) -> str:
    """Mean plus noise: the last random draw, which must happen once for all windows."""
    draws = [node.output[0] for node in nodes if node.op_type.startswith("RandomNormal")]
    noisy = _downstream(nodes, draws[-1:])
    for node in nodes:
        if node.op_type == "Add" and node.output[0] in noisy:
            return str(node.output[0])
    raise UnfamiliarGraphError


def _find_latent(nodes: list[NodeProto]) -> str:
    """What enters the convolution before the first upsampling."""
    makers = {output: node for node in nodes for output in node.output}
    node = next((node for node in nodes if node.op_type == "ConvTranspose"), None)
    while node and node.input:
        if node.op_type == "Conv":
            return str(node.input[0])
        node = makers.get(node.input[0])
    raise UnfamiliarGraphError


def _trace(nodes: list[NodeProto], start: str, end: str) -> tuple[list[str], int]:
    """The frame-by-frame inputs of the stage from `start` to `end`, and how many frames it sees each way."""
    from_text = _downstream(nodes, TEXT_INPUTS)
    reach, upsampling, inputs = {start: 0.0}, {start: 1}, [start]
    for node in _upstream(nodes, [end], [start]):
        known = [name for name in node.input if name in reach]
        if not known:
            continue
        if node.op_type not in LOCAL_OPS:
            raise UnfamiliarGraphError
        inputs += [name for name in node.input if name in from_text and name not in (*known, *inputs)]
        frames, scale = max(reach[name] for name in known), upsampling[known[0]]
        if node.op_type in ("Conv", "ConvTranspose"):
            shape = {attribute.name: attribute.ints[0] for attribute in node.attribute if attribute.ints}
            if "kernel_shape" not in shape:
                raise UnfamiliarGraphError
            span, padding = (shape["kernel_shape"] - 1) * shape.get("dilations", 1), shape.get("pads", 0)
            scale *= shape.get("strides", 1)
            frames += max(padding, span - padding) / scale
        for name in node.output:
            reach[name], upsampling[name] = frames, scale
    if end not in reach:
        raise UnfamiliarGraphError
    return inputs, math.ceil(reach[end])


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
