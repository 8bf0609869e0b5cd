"""The housing data, and seeded generators of regression and classification problems."""

from fastreg.datasets._housing import load_housing
from fastreg.datasets._synthetic import make_classification, make_regression

__all__ = ["load_housing", "make_classification", "make_regression"]
