import huggingface_hub
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from structlog.testing import capture_logs

from antiphon.config import load_settings
from antiphon.engines.runtime.store import ModelStore
from antiphon.engines.specs import fetch_turn_model_if_any
from antiphon.engines.turn.smart_turn import SmartTurn
from antiphon.errors import ModelError


def save_model(path, input_name="input_features"):
    """With Smart Turn's input and output. Its score rises with the loudness of the last half second."""
    nodes = [
        helper.make_node("Slice", [input_name, "starts", "ends", "axes"], ["last"]),
        helper.make_node("ReduceMean", ["last"], ["mean"], keepdims=0),
        helper.make_node("Sigmoid", ["mean"], ["logits"]),
    ]
    constants = [
        helper.make_tensor(name, TensorProto.INT64, [1], [value])
        for name, value in (("starts", 750), ("ends", 800), ("axes", 2))
    ]
    features = helper.make_tensor_value_info(input_name, TensorProto.FLOAT, [1, 80, 800])
    score = helper.make_tensor_value_info("logits", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "turn", [features], [score], constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 15)], ir_version=8), path)
    return path


def fetch(store, *overrides, try_again=False):
    return fetch_turn_model_if_any(load_settings([], overrides, {}), store, try_again)


@pytest.mark.parametrize("seconds", [1, 20])
async def test_the_model_hears_the_end_of_the_audio_at_the_end_of_its_window(seconds, tmp_path, scheduler):
    model = SmartTurn(save_model(tmp_path / "turn.onnx"), scheduler)
    noise = np.random.default_rng(0).normal(0, 0.1, seconds * 16_000).astype(np.float32)
    assert await model.score(noise) > await model.score(np.pad(noise, (0, 9000))) + 0.2


def test_another_kind_of_model_is_refused(tmp_path, scheduler):
    with pytest.raises(ModelError, match="not a Smart Turn"):
        SmartTurn(save_model(tmp_path / "other.onnx", "input"), scheduler)


def test_the_default_is_optional_and_only_a_pull_asks_the_hub_again(tmp_path, monkeypatch):
    store, asked = ModelStore(tmp_path / "cache"), []

    def refuse(name):
        asked.append(name)
        raise OSError("offline")

    monkeypatch.setattr(huggingface_hub, "list_repo_files", refuse)
    with capture_logs() as logs:
        assert [fetch(store), fetch(store), fetch(store, "turn.model=")] == [None] * 3
    assert len(asked) == 1
    assert [entry["log_level"] for entry in logs].count("warning") == 2
    with pytest.raises(ModelError, match=r"turn\.model.*owner/mine"):
        fetch(store, "turn.model=owner/mine")

    files = ["README.md", "smart-turn-v3.0.onnx", "smart-turn-v3.2-cpu.onnx", "smart-turn-v3.2-gpu.onnx"]
    for file in files:
        (tmp_path / file).write_text(file)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda _: files)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda _, file, force_download: tmp_path / file)
    assert fetch(store, try_again=True).read_text() == "smart-turn-v3.2-cpu.onnx"
    assert fetch(store) is not None
