"""A Piper voice in miniature: the real graph's shape and inputs, with random weights that make a buzz."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from piper.phoneme_ids import DEFAULT_PHONEME_ID_MAP

RATE, HOP, FRAMES_PER_ID, CHANNELS = 16_000, 256, 2, 4


def write_tiny_voice(folder, speakers=(), splittable=True):
    random = np.random.default_rng(0)
    nodes, weights = [], []

    def op(kind, *inputs, **attributes):
        nodes.append(helper.make_node(kind, inputs, [f"n{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def constant(value, dtype=np.int64):
        weights.append(numpy_helper.from_array(np.array(value, dtype), f"w{len(weights)}"))
        return weights[-1].name

    def learned(*shape, scale=1):
        return constant(random.normal(0, scale, shape), np.float32)

    def conv(x, dilation, channels=CHANNELS):
        kernel = learned(channels, CHANNELS, 3, scale=0.3)
        return op("Conv", x, kernel, kernel_shape=[3], dilations=[dilation], pads=[dilation] * 2)

    def upsample(x):
        kernel = learned(CHANNELS, CHANNELS, 32, scale=0.3)
        return op("ConvTranspose", op("LeakyRelu", x), kernel, kernel_shape=[32], strides=[16], pads=[8, 8])

    def voiced(x):
        return op("Add", x, op("Gather", learned(len(speakers), CHANNELS, 1), "sid")) if speakers else x

    length = op("Mul", op("Gather", "scales", constant([1])), constant(FRAMES_PER_ID, np.float32))
    durations = op("Ceil", op("Expand", length, op("Shape", "input")))
    frames = op("Cast", op("ReduceMax", durations, axes=[1], keepdims=0), to=TensorProto.INT64)
    repeats = op("Concat", constant([1]), frames, axis=0)
    ids = op("Reshape", op("Tile", op("Transpose", "input"), repeats), constant([1, -1]))
    mean = op("Transpose", op("Gather", learned(256, CHANNELS), ids), perm=[0, 2, 1])
    mask = op("Cast", op("Less", op("Unsqueeze", ids, constant([1])), constant(256)), to=TensorProto.FLOAT)
    x = op("Add", mean, op("Mul", op("RandomNormalLike", mean), op("Gather", "scales", constant(0))))
    x = op("Mul", conv(voiced(x), 9), mask)
    x = conv(upsample(conv(upsample(voiced(conv(x, 1))), 40)), 30, channels=1)
    if not splittable:
        x = op("Sub", x, op("ReduceMean", x))
    audio = op("Unsqueeze", op("Tanh", x), constant([1]))

    inputs = {"input": [1, "ids"], "input_lengths": [1], "scales": [3]} | ({"sid": [1]} if speakers else {})
    graph = helper.make_graph(
        nodes,
        "tiny",
        [
            helper.make_tensor_value_info(
                name, TensorProto.FLOAT if name == "scales" else TensorProto.INT64, shape
            )
            for name, shape in inputs.items()
        ],
        [helper.make_tensor_value_info(audio, TensorProto.FLOAT, None)],
        weights,
    )
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "tiny.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 15)], ir_version=8), path)
    config = {
        "num_symbols": 256,
        "num_speakers": len(speakers) or 1,
        "speaker_id_map": {name: number for number, name in enumerate(speakers)},
        "audio": {"sample_rate": RATE},
        "espeak": {"voice": "en-us"},
        "inference": {"noise_scale": 0, "noise_w": 0},
        "phoneme_id_map": DEFAULT_PHONEME_ID_MAP,
    }
    (folder / "tiny.onnx.json").write_text(json.dumps(config))
    return path
