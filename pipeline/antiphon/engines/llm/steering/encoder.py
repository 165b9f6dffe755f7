"""Sentence embeddings, for telling what a turn is about in a few milliseconds."""

from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from antiphon.engines.runtime.onnx_session import open_session, products_overflow
from antiphon.engines.runtime.store import ModelStore, Source

MODEL = "Xenova/all-MiniLM-L6-v2"
MOST_TOKENS = 64
TEXTS_REMEMBERED = 2048

Vectors = NDArray[np.float32]


def fetch_encoder(store: ModelStore) -> Path:
    source = Source(MODEL, "llm.steer")

    def build(folder: Path) -> None:
        source.copy("onnx/model_quantized.onnx", folder / "model.onnx")
        source.copy("tokenizer.json", folder / "tokenizer.json")

    return store.prepare("encoder-1", source, build)


class SentenceEncoder:
    def __init__(self, folder: Path) -> None:
        self._session = open_session(folder / "model.onnx", careful_int8=products_overflow())
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MOST_TOKENS)
        self._remembered = lru_cache(TEXTS_REMEMBERED)(self._embed)

    def embed(self, text: str) -> Vectors:
        """A unit vector, so that a dot product is a similarity. This blocks."""
        return self._remembered(text[: 8 * MOST_TOKENS].encode(errors="replace").decode())

    def _embed(self, text: str) -> Vectors:
        tokens = np.array([self._tokenizer.encode(text).ids], np.int64)
        feed = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": 0 * tokens}
        mean: Vectors = self._session.run(None, feed)[0][0].mean(axis=0)
        return mean / np.float32(np.linalg.norm(mean))
