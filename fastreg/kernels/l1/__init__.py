"""The kernels for L1 and group penalties: steps and gaps, descent on a Gram matrix, and proximal Newton on columns."""
