"""Fetching and converting, on a Whisper small enough to make up."""

import json

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer
from tokenizers.models import WordLevel

from antiphon.audio.mel import LogMel
from antiphon.engines.asr.whisper import onnx_runtime as whisper_onnx
from antiphon.engines.asr.whisper.engine import WhisperAsr
from antiphon.engines.asr.whisper.fetch import fetch_whisper
from antiphon.engines.asr.whisper.onnx_runtime import OnnxWhisper, _Reader
from antiphon.engines.runtime.onnx_session import products_overflow
from antiphon.engines.runtime.store import ModelStore
from antiphon.errors import ConfigError, ModelError
from antiphon.settings import AsrSettings
from tests.support.voices import hum

WIDTH = 16
VOCABULARY = 1600
SPECIAL = [
    "endoftext",
    "startoftranscript",
    "translate",
    "transcribe",
    "startofprev",
    "nospeech",
    "notimestamps",
]


def made_up_weights():
    shapes = {
        "encoder.conv1": (WIDTH, 80, 3),
        "encoder.conv2": (WIDTH, WIDTH, 3),
        "encoder.embed_positions": (1500, WIDTH),
        "decoder.embed_positions": (448, WIDTH),
        "decoder.embed_tokens": (VOCABULARY, WIDTH),
    }
    for stack in ("encoder", "decoder"):
        layer = f"{stack}.layers.0"
        shapes |= dict.fromkeys([f"{stack}.layer_norm", f"{layer}.final_layer_norm"], (WIDTH,))
        shapes |= dict.fromkeys([f"{layer}.fc1", f"{layer}.fc2"], (WIDTH, WIDTH))
        for attention in ("self_attn", "encoder_attn"):
            shapes[f"{layer}.{attention}_layer_norm"] = (WIDTH,)
            shapes |= {f"{layer}.{attention}.{part}_proj": (WIDTH, WIDTH) for part in ("q", "k", "v", "out")}
    generator = np.random.default_rng(0)
    return {  # in sixteenths, which every float type holds exactly
        f"model.{name}.{kind}": generator.integers(-8, 8, size).astype(np.float32) / 16
        for name, shape in shapes.items()
        for kind, size in (("weight", shape), ("bias", shape[:1]))
    }


def save_bfloat16(weights, path):
    header, data = {}, b""
    for name, array in weights.items():
        halves = (array.view(np.uint32) >> 16).astype("<u2").tobytes()
        offsets = [len(data), len(data) + len(halves)]
        header[name] = {"dtype": "BF16", "shape": array.shape, "data_offsets": offsets}
        data += halves
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


@pytest.fixture
def checkpoint(tmp_path):
    folder = tmp_path / "checkpoint"
    folder.mkdir()
    sizes = {
        f"{stack}_{size}": 1 for stack in ("encoder", "decoder") for size in ("layers", "attention_heads")
    }
    (folder / "config.json").write_text(
        json.dumps({"model_type": "whisper", "vocab_size": VOCABULARY, **sizes})
    )
    tokens = ["yes", "no", *(f"<|{name}|>" for name in SPECIAL)]
    Tokenizer(WordLevel({token: n for n, token in enumerate(tokens)}, "no")).save(
        str(folder / "tokenizer.json")
    )
    save_file(made_up_weights(), folder / "model.safetensors")
    return folder


@pytest.fixture
def fetch(tmp_path):
    def fetch(model, device="cpu"):
        return fetch_whisper(AsrSettings(model=str(model), device=device), ModelStore(tmp_path / "store"))

    return fetch


def test_shards_and_half_precision_convert_to_the_same_model(checkpoint, fetch):
    expected = (fetch(checkpoint) / "decoder.onnx.data").read_bytes()
    (checkpoint / "model.safetensors").unlink()
    weights = list(made_up_weights().items())
    save_file({name: array.astype(np.float16) for name, array in weights[:9]}, checkpoint / "a.safetensors")
    save_bfloat16(dict(weights[9:]), checkpoint / "b.safetensors")
    shards = {name: "a.safetensors" if n < 9 else "b.safetensors" for n, (name, _) in enumerate(weights)}
    (checkpoint / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    assert (fetch(checkpoint) / "decoder.onnx.data").read_bytes() == expected


def test_a_ready_made_folder_is_used_where_it_is(checkpoint, fetch):
    ready = fetch(checkpoint, "cuda")
    assert fetch(ready) == ready.resolve()


def test_a_ready_made_hub_model_is_copied_once(checkpoint, fetch, monkeypatch):
    ready = fetch(checkpoint, "cuda")
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda _: [file.name for file in ready.iterdir()])
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda _, file, force_download: ready / file)
    copy = fetch("someone/faster-whisper")
    assert (copy / "model.bin").read_bytes() == (ready / "model.bin").read_bytes()
    monkeypatch.setattr(huggingface_hub, "list_repo_files", None)
    assert fetch("someone/faster-whisper") == copy


@pytest.mark.parametrize(("language", "made_for"), [("en", "cpu"), ("auto", "cpu"), ("en", "cuda")])
async def test_an_english_only_model_that_babbles_is_kept_short(
    checkpoint, fetch, scheduler, language, made_for
):
    asr = WhisperAsr(fetch(checkpoint, made_for), AsrSettings(language=language), scheduler)
    heard = await asr.transcribe(hum(1))
    assert len(heard.text.split()) <= 32


def test_an_english_only_model_refuses_another_language(checkpoint, fetch, scheduler):
    with pytest.raises(ConfigError, match=r"asr\.language is 'de'.*only English"):
        WhisperAsr(fetch(checkpoint), AsrSettings(language="de"), scheduler)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("tokenizer.json", None, r"tokenizer\.json is missing"),
        ("model.safetensors", None, "not a Whisper model"),
        ("model.safetensors", "cut off", "cannot convert"),
        ("config.json", '{"model_type": "llama"}', "not a Whisper model"),
        ("model.bin", "", "not a usable Whisper model"),
    ],
)
def test_an_unusable_model_is_refused_in_one_line(checkpoint, fetch, scheduler, file, content, message):
    if content is None:
        (checkpoint / file).unlink()
    else:
        (checkpoint / file).write_text(content)
    with pytest.raises(ModelError, match=rf"^asr\.model: .*{message}.*\Z"):
        WhisperAsr(fetch(checkpoint), AsrSettings(), scheduler)


@pytest.mark.models
@pytest.mark.reference
def test_a_converted_model_computes_what_transformers_does():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    import ctranslate2

    name, audio = "openai/whisper-tiny", hum(2)
    processor = transformers.WhisperProcessor.from_pretrained(name)
    original = transformers.WhisperForConditionalGeneration.from_pretrained(name)
    folder = fetch_whisper(AsrSettings(model=name, device="cuda"), ModelStore())
    converted = ctranslate2.models.Whisper(str(folder))
    vocabulary = json.loads((folder / "vocabulary.json").read_bytes())
    assert vocabulary == processor.tokenizer.convert_ids_to_tokens(list(range(len(vocabulary))))
    names = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    prompt = processor.tokenizer.convert_tokens_to_ids(names)

    encoded = converted.encode(ctranslate2.StorageView.from_array(LogMel(80)(audio, 3000)[None]))
    encoder_states = np.array(encoded)
    (result,) = converted.generate(
        encoded,
        [prompt],
        beam_size=1,
        max_length=16,
        suppress_blank=False,
        suppress_tokens=[],
        return_logits_vocab=True,
    )
    tokens = result.sequences_ids[0]
    with torch.no_grad():
        features = processor(audio, sampling_rate=16_000, return_tensors="pt").input_features
        expected = original(features, decoder_input_ids=torch.tensor([prompt + tokens]))

    assert tokens
    assert (
        np.corrcoef(encoder_states.ravel(), expected.encoder_last_hidden_state.numpy().ravel())[0, 1] > 0.99
    )
    for step in range(len(tokens)):
        logits = expected.logits[0, len(prompt) - 1 + step].numpy()
        assert np.corrcoef(np.asarray(result.logits[0][step]), logits)[0, 1] > 0.98

    for_cpu = OnnxWhisper(fetch_whisper(AsrSettings(model=name), ModelStore()), AsrSettings(), 1)
    reader, text = _Reader(for_cpu._decoder, for_cpu.encode(audio, 28, exact=True)), prompt + tokens
    scored = [*reader.read(text[:3], [0, 1, 2]), *reader.read(text[3:], list(range(len(text) - 3)))]
    for ours, theirs in zip(scored, expected.logits[0].numpy(), strict=True):
        assert np.corrcoef(ours, theirs)[0, 1] > 0.98


def test_the_encoder_s_careful_products_hear_the_same(checkpoint, fetch, monkeypatch):
    heard = []
    for overflows in (products_overflow(), True):
        monkeypatch.setattr(whisper_onnx, "products_overflow", lambda overflows=overflows: overflows)
        heard += [OnnxWhisper(fetch(checkpoint), AsrSettings(), 1).encode(hum(1), 2).tensors["heard.0.key"]]
    np.testing.assert_allclose(*heard, atol=0.05)
