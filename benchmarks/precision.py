"""Time for each speech token in each tts.precision, on transformers of XTTS's and Spark's sizes.

python benchmarks/precision.py [--device cuda] [--tokens 20]

It needs the xtts or the spark extra. The weights are random, so nothing is downloaded.
"""

import argparse
import time
from statistics import median

import torch
import transformers

from antiphon.engines.runtime.scheduler import cpu_quota
from antiphon.engines.tts.shared.torch_runtime import Continuation, TorchRuntime
from antiphon.settings import TtsSettings

PROMPT_TOKENS = 32
QWEN = {"num_hidden_layers": 24, "num_attention_heads": 14, "num_key_value_heads": 2}
# With the milliseconds of speech in one token.
MODELS = {
    "xtts": (transformers.GPT2Config(n_layer=30, n_embd=1024, n_head=16), 46),
    "spark": (transformers.Qwen2Config(hidden_size=896, intermediate_size=4864, vocab_size=256, **QWEN), 20),
}


@torch.inference_mode()
def token_ms(transformer, tokens):
    width, device = transformer.config.hidden_size, transformer.device
    continuation = Continuation(transformer, torch.randn(PROMPT_TOKENS, width, device=device), PROMPT_TOKENS)
    hidden, times = continuation.step(), []
    for _ in range(tokens):
        began = time.perf_counter()
        continuation.follow_with(hidden)
        (hidden := continuation.step()).cpu()  # which waits for a GPU
        times.append(1000 * (time.perf_counter() - began))
    return median(times)


def prepared(name, device, precision):
    runtime = TorchRuntime(TtsSettings(device=device, precision=precision), cpu_quota())
    transformer = transformers.AutoModel.from_config(MODELS[name][0]).eval()
    runtime.place_transformer(transformer, usual_on_gpu=precision)
    return transformer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--tokens", type=int, default=20)
    options = parser.parse_args()
    for name, (_, speech_ms) in MODELS.items():
        for precision in ["fp32", "int8" if options.device == "cpu" else "fp16"]:
            spent = token_ms(prepared(name, options.device, precision), options.tokens)
            print(f"{name:6}{precision}: {spent:6.1f} ms for a token, which is {speech_ms} ms of speech")


if __name__ == "__main__":
    main()
