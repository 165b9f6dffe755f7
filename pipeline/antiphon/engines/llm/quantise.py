"""Rounds weights to the block formats of ONNX Runtime's MatMulNBits."""

import numpy as np
from numpy.typing import NDArray

from antiphon.engines.llm.checkpoint import Floats

BLOCK = 32


def quantise(rows: Floats, bits: int) -> tuple[NDArray[np.uint8], Floats]:
    """Packed codes and one scale for each block of a row: weight = (code - 2 ** (bits - 1)) * scale."""
    blocks = np.pad(rows, [(0, 0), (0, -rows.shape[1] % BLOCK)]).reshape(-1, BLOCK)
    half = 1 << (bits - 1)
    peaks = np.take_along_axis(blocks, np.abs(blocks).argmax(1, keepdims=True), 1)
    peaks[peaks == 0] = 1
    levels = np.rint(blocks * (-half / peaks)).clip(-half, half - 1)
    codes = (levels + half).astype(np.uint8)
    if bits == 4:
        codes = codes[:, ::2] | codes[:, 1::2] << 4
    return codes, peaks / -half
