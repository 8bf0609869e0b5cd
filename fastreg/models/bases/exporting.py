"""A polynomial fit as a scikit-learn pipeline: standardise, take powers, and apply a linear model."""

import math
from typing import Any

import numpy as np

from fastreg.models.base.exporting import scikit_learn
from fastreg.models.bases.polynomial import Polynomial
from fastreg.runtime.errors import UnavailableError

_MOST_CANCELLATION = 1e7  # plain powers that cancel by more than this leave a prediction under nine digits
# Up to this many terms, unused products are made and given a weight of 0, since skl2onnx converts no other form.
_MOST_PRODUCTS = 2000


def _powers(basis: Polynomial) -> tuple[Any, np.ndarray]:
    """A fitted transformer, and each of its terms' powers of the columns."""
    d = basis.n_features_in_
    features = scikit_learn("preprocessing").PolynomialFeatures(basis.degree, include_bias=False)
    if basis.interactions or math.comb(d + basis.degree, d) <= _MOST_PRODUCTS:
        return features.fit(np.zeros((1, d))), features.powers_
    apart = scikit_learn("compose").ColumnTransformer([(f"x{j}", features, [j]) for j in range(d)])
    return apart.fit(np.zeros((1, d))), np.kron(np.eye(d, dtype=int), np.arange(1, basis.degree + 1)[:, None])


def to_pipeline(basis: Polynomial, model: Any) -> Any:
    (centre, scale, nodes, _, _), linear = basis._state(), model.to_sklearn()
    scaler = scikit_learn("preprocessing").StandardScaler().fit(np.zeros((1, centre.size)))
    scaler.mean_, scaler.scale_, scaler.var_ = centre.copy(), scale.copy(), scale**2
    if hasattr(basis, "feature_names_in_"):
        scaler.feature_names_in_ = np.array(basis.feature_names_in_, dtype=object)

    transformer, powers = _powers(basis)
    terms = [tuple((j, power) for j, power in enumerate(row) if power) for row in powers.tolist()]
    coef, intercept = model._weights()
    sums = [basis._power_sums(*each, standardised=True) for each in zip(coef, intercept.tolist(), strict=True)]
    weights = np.array([[float(own[term]) for term in [*terms, ()]] for own in sums])
    largest_terms = np.prod(np.abs(nodes).max(axis=1) ** powers, axis=1)  # the nodes include the data's extremes
    if (np.abs(weights[:, :-1]) @ largest_terms > _MOST_CANCELLATION * np.abs(coef).sum(axis=1)).any():
        raise UnavailableError(
            "As plain powers, which are all that scikit-learn has, this polynomial loses its digits."
        )

    linear.coef_ = weights[:, :-1].reshape(*linear.coef_.shape[:-1], -1)
    linear.intercept_ = weights[:, -1] if np.ndim(linear.intercept_) else weights[0, -1]
    linear.n_features_in_ = len(terms)
    vars(linear).pop("feature_names_in_", None)
    return scikit_learn("pipeline").make_pipeline(scaler, transformer, linear)
