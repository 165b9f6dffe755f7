"""Kokoro in miniature: the real graph's inputs and timing, with a tone whose pitch is the voice's style."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FRAMES_PER_ID, FRAME = 2, 600
LETTERS = "$;:,.!? AIOQTWYabdefhijklmnopstuvwxyzɑɔəɛɜɡɨɪŋɹʃʊʌʒʤʧæðθˈˌː↓→↗↘"
PITCHES = {"af_heart": 0.05, "bm_lewis": 0.1, "ef_dora": 0.2, "zf_xiaoxiao": 0.3, "jf_alpha": 0.4}


def write_tiny_kokoro(folder):
    nodes, weights = [], []

    def op(kind, *inputs, name=None, **attributes):
        nodes.append(helper.make_node(kind, inputs, [name or f"n{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def constant(value, dtype=np.float32):
        weights.append(numpy_helper.from_array(np.array(value, dtype), f"w{len(weights)}"))
        return weights[-1].name

    frames = op("Expand", op("Div", constant(FRAMES_PER_ID), "speed"), op("Shape", "input_ids"))
    length = op(
        "Mul", op("ReduceSum", op("Clip", op("Round", frames), constant(1)), keepdims=0), constant(FRAME)
    )
    phase = op("Mul", op("Range", constant(0), length, constant(1)), op("ReduceMean", "style"))
    op("Mul", op("Sin", phase), constant(0.3), name="waveform")
    inputs = [
        helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, None]),
        helper.make_tensor_value_info("style", TensorProto.FLOAT, [1, 256]),
        helper.make_tensor_value_info("speed", TensorProto.FLOAT, [1]),
    ]
    output = helper.make_tensor_value_info("waveform", TensorProto.FLOAT, [1, None])
    graph = helper.make_graph(nodes, "kokoro", inputs, [output], weights)
    for name in ("onnx", "voices"):
        (folder / name).mkdir(parents=True)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    onnx.save(model, folder / "onnx/model.onnx")
    vocabulary = {letter: number for number, letter in enumerate(LETTERS)}
    (folder / "tokenizer.json").write_text(json.dumps({"model": {"vocab": vocabulary}}))
    for name, pitch in PITCHES.items():
        np.full((510, 256), pitch, "<f4").tofile(folder / f"voices/{name}.bin")
    return folder


def voice_in(speech):
    """The name of the voice whose pitch it has."""
    tone = speech.samples[:2000]
    pitch = 2 * np.pi * np.argmax(np.abs(np.fft.rfft(tone))) / len(tone)
    return min(PITCHES, key=lambda name: abs(PITCHES[name] - pitch))
