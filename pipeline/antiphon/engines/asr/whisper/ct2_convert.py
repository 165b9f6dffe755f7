"""Turns a Whisper checkpoint in safetensors into CTranslate2's format, with NumPy alone."""

from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from tokenizers import Tokenizer

from antiphon.engines.asr.whisper.checkpoint import Checkpoint, Weights


def convert_whisper(checkpoint: Checkpoint, target: Path) -> None:
    """`target` already holds the tokenizer."""
    config, weights = checkpoint.config, checkpoint.weights
    spec = WhisperSpec(
        config["encoder_layers"],
        config["encoder_attention_heads"],
        config["decoder_layers"],
        config["decoder_attention_heads"],
    )
    _fill_encoder(spec.encoder, weights)
    _fill_decoder(spec.decoder, weights)
    spec.register_vocabulary(_vocabulary(target / "tokenizer.json", config["vocab_size"]))
    spec.config.suppress_ids = config.get("suppress_tokens") or []
    spec.config.suppress_ids_begin = config.get("begin_suppress_tokens") or []
    spec.config.lang_ids = sorted(config.get("lang_to_id", {}).values())
    spec.validate()
    spec.optimize("float16")  # a CPU rounds them to int8 as they load
    spec.save(str(target))


def _vocabulary(tokenizer_file: Path, size: int) -> list[str]:
    ids = Tokenizer.from_file(str(tokenizer_file)).get_vocab()
    tokens = {number: token for token, number in ids.items()}
    # Older tokenizer files leave out the timestamps, which end the vocabulary in steps of 20 ms.
    first = ids["<|notimestamps|>"] + 1
    return [tokens.get(number, f"<|{(number - first) / 50:.2f}|>") for number in range(size)]


def _fill_encoder(encoder: Any, weights: Weights) -> None:
    _fill_linear(encoder.conv1, weights, "encoder.conv1")
    _fill_linear(encoder.conv2, weights, "encoder.conv2")
    _fill_stack(encoder, weights, "encoder")


def _fill_decoder(decoder: Any, weights: Weights) -> None:
    decoder.embeddings.weight = weights["decoder.embed_tokens.weight"]
    decoder.projection.weight = weights.get("proj_out.weight", decoder.embeddings.weight)
    _fill_stack(decoder, weights, "decoder")
    for number, layer in enumerate(decoder.layer):
        name = f"decoder.layers.{number}.encoder_attn"
        query, key_value, out = layer.attention.linear
        _fill_norm(layer.attention.layer_norm, weights, f"{name}_layer_norm")
        _fill_linear(query, weights, f"{name}.q_proj")
        _fill_linear(key_value, weights, f"{name}.k_proj", f"{name}.v_proj")
        _fill_linear(out, weights, f"{name}.out_proj")


def _fill_stack(stack: Any, weights: Weights, scope: str) -> None:
    """What the encoder and the decoder have in common."""
    stack.position_encodings.encodings = weights[f"{scope}.embed_positions.weight"]
    _fill_norm(stack.layer_norm, weights, f"{scope}.layer_norm")
    for number, layer in enumerate(stack.layer):
        name = f"{scope}.layers.{number}"
        query_key_value, out = layer.self_attention.linear
        _fill_norm(layer.self_attention.layer_norm, weights, f"{name}.self_attn_layer_norm")
        _fill_linear(query_key_value, weights, *(f"{name}.self_attn.{part}_proj" for part in "qkv"))
        _fill_linear(out, weights, f"{name}.self_attn.out_proj")
        _fill_norm(layer.ffn.layer_norm, weights, f"{name}.final_layer_norm")
        _fill_linear(layer.ffn.linear_0, weights, f"{name}.fc1")
        _fill_linear(layer.ffn.linear_1, weights, f"{name}.fc2")


def _fill_linear(linear: Any, weights: Weights, *names: str) -> None:
    """Fuse the named layers into one. Whisper's key projections have no bias."""
    parts = {name: weights[f"{name}.weight"] for name in names}
    linear.weight = np.concatenate(list(parts.values()))
    linear.bias = np.concatenate(
        [weights.get(f"{name}.bias", np.zeros(len(part), np.float32)) for name, part in parts.items()]
    )


def _fill_norm(norm: Any, weights: Weights, name: str) -> None:
    norm.gamma, norm.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]
