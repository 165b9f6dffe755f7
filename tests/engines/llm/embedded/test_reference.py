"""Converted models against transformers, running the original weights in full precision."""

import numpy as np
import pytest

from antiphon.engines.llm.embedded.chat import ChatFormat
from antiphon.engines.llm.embedded.decoder import Decoder
from antiphon.engines.llm.embedded.fetch import fetch_llm
from antiphon.engines.runtime.store import ModelStore
from antiphon.messages import Message
from antiphon.settings import LlmSettings
from tests.support.tiny_llm import CONFIG, write_tokenizer

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

pytestmark = pytest.mark.reference

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
MULTIPLIERS = {
    "attention_multiplier": 0.1,
    "embedding_multiplier": 3.0,
    "residual_multiplier": 0.4,
    "logits_scaling": 4.0,
}
VARIANTS = {
    "llama with biases": {"attention_bias": True, "mlp_bias": True},
    "llama 3": {"rope_parameters": LLAMA3_ROPE, "tie_word_embeddings": True},
    "linear rope": {"rope_parameters": {"rope_type": "linear", "rope_theta": 10_000.0, "factor": 4.0}},
    "mistral": {"model_type": "mistral"},
    "qwen2": {"model_type": "qwen2"},
    "smollm3": {"model_type": "smollm3", "no_rope_layers": [1, 0], "pad_token_id": 0},
    "granite": {"model_type": "granite", **MULTIPLIERS},
    "granite 4": {
        "model_type": "granitemoehybrid",
        "layer_types": ["attention"] * 2,
        "position_embedding_type": "rope",
        "num_local_experts": 0,
        "shared_intermediate_size": 96,
        **MULTIPLIERS,
    },
    "qwen3": {"model_type": "qwen3", "head_dim": 32},
}


def both_logits(original, folder, tokens, start):
    """After each of `tokens[start:]`. Ours reads the start in two steps, then a token at a time."""
    decoder = Decoder(folder, 256, 1)
    cache = decoder.new_cache()
    decoder.read(cache, tokens[:7])
    decoder.read(cache, tokens[7:start])
    ours = torch.tensor(np.array([decoder.predict(cache, [token]) for token in tokens[start:]]))
    with torch.no_grad():
        return ours, original(torch.tensor([tokens])).logits[0, start:]


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_architecture_computes_what_transformers_does(tmp_path, variant):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(**CONFIG | VARIANTS[variant])
    original = transformers.AutoModelForCausalLM.from_config(config).eval()
    for name, weight in original.named_parameters():
        if weight.ndim == 2:  # values that four bits hold exactly, so that rounding hides no mistake
            weight.data = torch.randint(-7, 8, weight.shape) / 32
            weight.data[:, ::32] = -8 / 32
        else:
            weight.data.normal_("norm" in name, 0.2)
    original.save_pretrained(tmp_path / "tiny")
    write_tokenizer(tmp_path / "tiny")
    folder = fetch_llm(LlmSettings(model=str(tmp_path / "tiny")), ModelStore(tmp_path / "store"))
    ours, theirs = both_logits(original, folder, torch.randint(256, [80]).tolist(), start=60)
    assert (ours - theirs).std() < 0.04 * theirs.std()


@pytest.mark.models
def test_a_real_model_gets_the_same_prompt_and_predicts_much_the_same_reply():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    folder = fetch_llm(LlmSettings(model=name), ModelStore())
    question = "Why is the sky blue?"
    prompt = ChatFormat(folder).encode([Message("user", question)])
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    turns = [{"role": "user", "content": question}]
    assert prompt == tokenizer.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]

    original = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokens = original.generate(torch.tensor([prompt]), max_new_tokens=48, do_sample=False)[0].tolist()
    ours, theirs = both_logits(original, folder, tokens, start=len(prompt) - 1)
    divergence = (theirs.softmax(1) * (theirs.log_softmax(1) - ours.log_softmax(1))).sum(1).mean()
    assert divergence < 0.2
    assert (ours.argmax(1) == theirs.argmax(1)).float().mean() > 0.75
