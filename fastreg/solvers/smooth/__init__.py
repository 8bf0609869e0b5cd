"""Smooth losses of linear scores: their passes over the data, and the solvers that use them."""
