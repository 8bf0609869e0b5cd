"""Numba kernels: arrays and scalars in and out, no allocation, no bounds checks. Private."""
