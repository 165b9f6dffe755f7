import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from antiphon.engines.llm.embedded.decoder import CONFIG, Decoder
from antiphon.engines.llm.embedded.fetch import fetch_llm
from antiphon.engines.runtime.onnx_graph import quantise
from antiphon.engines.runtime.store import ModelStore
from antiphon.errors import ModelError
from antiphon.settings import LlmSettings
from tests.support.tiny_llm import write_llama


@pytest.fixture
def fetch(tmp_path):
    return lambda model: fetch_llm(LlmSettings(model=str(model)), ModelStore(tmp_path / "store"))


def logits(folder):
    decoder = Decoder(folder, 256, 1)
    return decoder.predict(decoder.new_cache(), [5, 6, 7])


@pytest.mark.parametrize(("bits", "allowed"), [(4, 0.09), (8, 0.007)])
def test_rounded_weights_stay_close_to_the_originals(bits, allowed):
    rows = np.random.default_rng(0).normal(size=(64, 128)).astype(np.float32)
    rows[0] = 0
    codes, scales = quantise(rows, bits)
    if bits == 4:
        codes = np.stack([codes & 15, codes >> 4], -1).reshape(64, 4, 32)
    restored = ((codes - 2.0 ** (bits - 1)) * scales[..., None]).reshape(rows.shape)
    assert not restored[0].any()
    assert np.std(restored - rows) < allowed


def test_shards_convert_to_the_same_model_as_one_file(tmp_path, fetch):
    whole, sharded = write_llama(tmp_path / "whole"), write_llama(tmp_path / "sharded", shards=3)
    assert np.array_equal(logits(fetch(whole)), logits(fetch(sharded)))


def test_converting_needs_no_torch(tmp_path):
    script = (
        "import sys, pathlib; from antiphon.engines.llm.embedded.fetch import *;"
        "fetch_llm(LlmSettings(model=sys.argv[1]), ModelStore(pathlib.Path(sys.argv[2])));"
        "sys.exit(any(name in sys.modules for name in ('torch', 'transformers')))"
    )
    command = [sys.executable, "-c", script, write_llama(tmp_path / "tiny"), tmp_path / "store"]
    assert subprocess.run(command, check=False).returncode == 0


def test_every_stop_token_that_the_model_names_is_kept(tmp_path, fetch):
    model = write_llama(tmp_path / "tiny")
    (model / "generation_config.json").write_text(json.dumps({"eos_token_id": [0, 3]}))
    assert Decoder(fetch(model), 256, 1).stop_tokens == {0, 3, 257}


def test_the_context_is_no_longer_than_the_models_attention_window(tmp_path, fetch):
    model = write_llama(tmp_path / "tiny", model_type="mistral", sliding_window=300)
    assert Decoder(fetch(model), 2048, 1).context == 300


def test_a_ready_made_folder_is_used_where_it_is(tmp_path, fetch):
    ready = shutil.copytree(fetch(write_llama(tmp_path / "tiny")), tmp_path / "ready")
    assert fetch(ready) == ready


def test_the_cpu_build_is_picked_from_a_repository_of_several(tmp_path, fetch):
    converted = fetch(write_llama(tmp_path / "tiny"))
    shutil.copytree(converted, tmp_path / "builds/mobile/cpu-int4")
    (tmp_path / "builds/cuda-int4").mkdir()
    (tmp_path / "builds/cuda-int4" / CONFIG).write_text("{}")
    assert np.array_equal(logits(fetch(tmp_path / "builds")), logits(converted))


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"model_type": "gpt2"}, "gpt2"),
        ({"rope_scaling": {"type": "yarn"}}, "yarn"),
        ({"hidden_act": "gelu"}, "gelu"),
        ({"quantization_config": {}}, "already quantised"),
    ],
)
def test_an_unsupported_model_is_pointed_to_a_server(tmp_path, fetch, config, named):
    with pytest.raises(ModelError, match=f"{named}.*llm.engine=openai"):
        fetch(write_llama(tmp_path / "tiny", **config))


@pytest.mark.parametrize(
    ("file", "named"),
    [
        ("config.json", "neither config"),
        ("model.safetensors", "safetensors"),
        ("tokenizer.json", "tokenizer"),
    ],
)
def test_an_incomplete_model_names_what_is_missing(tmp_path, fetch, file, named):
    model = write_llama(tmp_path / "tiny")
    (model / file).unlink()
    with pytest.raises(ModelError, match=named):
        fetch(model)


def test_cut_off_weights_are_reported_in_one_line(tmp_path, fetch):
    weights = write_llama(tmp_path / "tiny") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(ModelError, match=r"\Allm\.model: cannot convert.*\Z"):
        fetch(weights.parent)


@pytest.mark.parametrize(("old", "new"), [("true", "false"), ('layers": 2', 'layers": 1'), ("{", "[")])
def test_a_ready_made_model_that_cannot_be_run_is_refused_at_load(tmp_path, fetch, old, new):
    config = fetch(write_llama(tmp_path / "tiny")) / CONFIG
    config.write_text(config.read_text().replace(old, new))
    with pytest.raises(ModelError, match=r"llm\.model"):
        Decoder(config.parent, 256, 1)
