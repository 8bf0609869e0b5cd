"""Splits, cross-validation, curves and metrics. They take estimators as arguments, and import none."""
