"""Read columns that lie apart, each in its own dtype."""

from typing import Any

import numpy as np

from fastreg.kernels.jit import Ints, OutMatrix, OutVector, inline, intrinsic, kernel

DTYPES = tuple(map(np.dtype, ("f8", "f4", "i8", "i4", "i2", "i1", "u1")))  # a column's code is its place here


pointer = intrinsic("scalars.pointer")


@inline
def _widen(column: Any, start: int, stop: int, out: OutVector) -> None:
    for i in range(stop - start):
        out[i] = column[start + i]


@kernel
def copy_columns(addresses: Ints, codes: Ints, start: int, stop: int, out: OutMatrix) -> None:
    """Row j of `out` becomes the values from `start` to `stop` of the contiguous column at ``addresses[j]``."""
    for j in range(codes.size):
        address, code = addresses[j], codes[j]
        if code == 0:
            _widen(pointer(address, np.float64(0)), start, stop, out[j])
        elif code == 1:
            _widen(pointer(address, np.float32(0)), start, stop, out[j])
        elif code == 2:
            _widen(pointer(address, np.int64(0)), start, stop, out[j])
        elif code == 3:
            _widen(pointer(address, np.int32(0)), start, stop, out[j])
        elif code == 4:
            _widen(pointer(address, np.int16(0)), start, stop, out[j])
        elif code == 5:
            _widen(pointer(address, np.int8(0)), start, stop, out[j])
        else:
            _widen(pointer(address, np.uint8(0)), start, stop, out[j])
