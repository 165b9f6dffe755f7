"""Rounds weights to the block formats of ONNX Runtime's MatMulNBits."""

import numpy as np
from numpy.typing import NDArray

from antiphon.engines.llm.checkpoint import Floats

BLOCK_SIZES = {4: 32, 8: 64}  # by bits a weight; larger blocks run faster and round more coarsely


def quantise(rows: Floats, bits: int) -> tuple[NDArray[np.uint8], Floats]:
    """Packed codes and one scale for each block of a row: weight = (code - 2 ** (bits - 1)) * scale."""
    size, half = BLOCK_SIZES[bits], 1 << (bits - 1)
    blocks = np.pad(rows, [(0, 0), (0, -rows.shape[1] % size)]).reshape(len(rows), -1, size)
    # The codes reach one step further below zero than above, so the peak goes there, whatever its sign.
    peaks = np.take_along_axis(blocks, np.abs(blocks).argmax(-1, keepdims=True), -1)
    scales = (peaks / -half).astype(np.float32)
    levels = np.rint(blocks / np.where(scales == 0, 1, scales)).clip(-half, half - 1)
    codes = (levels + half).astype(np.uint8)
    if bits == 4:
        codes = codes[..., ::2] | codes[..., 1::2] << 4
    return codes, scales[..., 0]
