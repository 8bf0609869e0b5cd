"""An explicit vector of `LANES` doubles for kernels, with its loads, stores and arithmetic.

Left alone, LLVM uses 256-bit vectors at most and cannot reorder a sum. An index is an integer or a pair;
the lanes are the elements that follow it in memory. Each operation is described where it is written, in `llvm/simd.py`.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastreg.kernels import library
from fastreg.kernels.jit import intrinsic

LANES = library.lanes()
_HELD_VALUES = 1 << 14  # NumPy gives up the GIL to clear memory, and winning it back takes longer than clearing these


def padded(width: int) -> int:
    """The next multiple of `LANES`."""
    return -(-width // LANES) * LANES


def aligned_zeros(rows: int, width: int) -> np.ndarray:
    """A matrix that starts on a cache line, so that no vector straddles two."""
    if rows * width <= _HELD_VALUES:
        raw = bytearray(8 * rows * width + 64)
        return np.ndarray((rows, width), np.float64, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw)) % 64)
    flat: Any = np.zeros(rows * width + 8)
    first = -ctypes.addressof(ctypes.c_char.from_buffer(flat)) % 64 // 8
    return flat[first : first + rows * width].reshape(rows, width)


def aligned_blocks(heights: Sequence[int], width: int) -> list[np.ndarray]:
    """Several such matrices, one below another, for the cost of making one."""
    whole, blocks = aligned_zeros(sum(heights), width), []
    for height in heights:
        blocks.append(whole[:height])
        whole = whole[height:]
    return blocks


load = intrinsic("simd.load")
load_as = intrinsic("simd.load_as")
load_first = intrinsic("simd.load_first")
store = intrinsic("simd.store")
store_first = intrinsic("simd.store_first")
splat = intrinsic("simd.splat")
splat_as = intrinsic("simd.splat_as")
lane = intrinsic("simd.lane")
lanes_of = intrinsic("simd.lanes_of")
magnitude = intrinsic("simd.magnitude")
root = intrinsic("simd.root")
total = intrinsic("simd.total")
prefetch = intrinsic("simd.prefetch")
muladd = intrinsic("simd.muladd")
fma = intrinsic("simd.fma")
clip = intrinsic("simd.clip")
farther = intrinsic("simd.farther")
in_order = intrinsic("simd.in_order")
transpose_square = intrinsic("simd.transpose_square")
