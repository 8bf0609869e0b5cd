"""The register tile behind every dense matrix product. It is written in `llvm/tile.py`."""

from fastreg.kernels.jit import intrinsic
from fastreg.kernels.simd import LANES

# LANES × 3 sums, 3 operands and one broadcast: 28 of the 32 registers of AVX-512, all 16 of AVX2.
TILE_VECTORS = 3
HALF = LANES // 2

add_tile = intrinsic("tile.add_tile")
