"""Tiny language models with random weights, written as the hub would hold them."""

import json

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\n' + message.content + eos_token + '\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
END = 257
CONFIG = {
    "model_type": "llama",
    "vocab_size": 259,
    "hidden_size": 64,
    "intermediate_size": 80,  # not a whole number of blocks
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "rms_norm_eps": 1e-5,
    "eos_token_id": END,
}


def write_tokenizer(folder, **config):
    """One token for each byte, then <|im_start|>, <|im_end|> and <think>."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({byte: number for number, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens(["<think>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"chat_template": TEMPLATE, "eos_token": {"content": "<|im_end|>"}} | config
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return tokenizer


def write_llama(folder, shards=1, **config):
    """A model that babbles printable ASCII, a character a token, and never stops by itself."""
    folder.mkdir()
    write_tokenizer(folder)
    (folder / "config.json").write_text(json.dumps(CONFIG | config))
    shapes = {"model.embed_tokens": (259, 64), "model.norm": (64,), "lm_head": (259, 64)}
    for layer in ("model.layers.0", "model.layers.1"):
        shapes |= {f"{layer}.{part}_layernorm": (64,) for part in ("input", "post_attention")}
        shapes |= {f"{layer}.self_attn.{part}_proj": (64 if part in "qo" else 32, 64) for part in "qkvo"}
        shapes |= {f"{layer}.mlp.{part}_proj": (80, 64) for part in ("gate", "up")}
        shapes[f"{layer}.mlp.down_proj"] = (64, 80)
    random = np.random.default_rng(0)
    weights = {
        f"{name}.weight": random.normal(len(shape) == 1, 0.2, shape).astype(ml_dtypes.bfloat16)
        for name, shape in shapes.items()
    }
    weights["lm_head.weight"][94:] = 0

    files = {name: f"model-{number % shards}.safetensors" for number, name in enumerate(weights)}
    if shards == 1:
        save_file(weights, folder / "model.safetensors")
        return folder
    for file in set(files.values()):
        save_file({name: weights[name] for name in weights if files[name] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    return folder
