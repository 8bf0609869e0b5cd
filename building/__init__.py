"""Compiles the kernels when the package is built. Nothing here is installed."""
