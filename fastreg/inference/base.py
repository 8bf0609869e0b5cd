"""What an unpenalised fit keeps for inference. It is O(D²), holds no rows, and computes nothing until asked."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastreg.problem.cholesky import TriangularFactor
from fastreg.runtime import arguments
from fastreg.runtime.errors import UnavailableError
from fastreg.runtime.threads import blas_threads

_UNDETERMINED = 1e-7  # the intercept is undetermined if more than this share of its terms lies along a null direction
_OFF_SPAN = 1e-4  # a prediction is undetermined past this share, which allows for rows stored in single precision
_OFF_MEAN = 1e-6  # a mean of many rows is undetermined if more than this share of it lies along a null direction
_CENTRING = 1e-13  # centring leaves a rounding error of this share of a column's mean in each row
_VANISHED = 1e-6  # a robust standard error below this share of the classical one is rounding


@dataclass(eq=False)
class Estimates:
    """The sampling distribution of ``[w, the score at centre]``, with covariance ``root.T @ root`` for each score."""

    factor: TriangularFactor
    centre: np.ndarray
    n_samples: int
    fit_intercept: bool
    _: KW_ONLY
    cov_type: str = "nonrobust"
    robust_roots: np.ndarray | None = None
    clusters: int | None = None  # or the periods of a panel, which count for the tests in the same way
    lags: int | None = None  # of a covariance over the periods of a panel
    absorbed: int = 0  # parameters of effects that were taken out of the rows
    whole_deviance: float | None = None  # then, the null deviance of the rows as they were

    def unit_roots(self) -> np.ndarray:
        """Those of the inverse Hessian: one for each score of a joint fit, or one that all targets share."""
        raise NotImplementedError

    def classical_roots(self) -> np.ndarray:
        return self.unit_roots()

    @cached_property
    def roots(self) -> np.ndarray:
        return self.classical_roots() if self.robust_roots is None else self.robust_roots

    @property
    def residual_degrees(self) -> int:
        if self.n_samples <= self.n_parameters:
            raise UnavailableError(
                f"{self.n_samples} rows leave no degrees of freedom for {self.n_parameters} coefficients, so the "
                "noise cannot be estimated."
            )
        return self.n_samples - self.n_parameters

    @property
    def t_degrees(self) -> float:
        """The degrees of freedom of the test statistic; infinite for a normal one."""
        if self.clusters:
            return self.clusters - 1
        return self.residual_degrees if self.has_sigma and self.robust_roots is None else math.inf

    @property
    def compares_deviances(self) -> bool:
        """Whether a fall in the deviance is a valid test, as it is only under the model's own noise."""
        return self.robust_roots is None

    @property
    def has_sigma(self) -> bool:
        """Whether tests allow for the error in an estimated scale, by t and F."""
        return False

    @property
    def n_parameters(self) -> int:
        raise NotImplementedError

    def log_likelihood(self) -> np.ndarray:
        raise NotImplementedError

    def facts(self) -> list[dict[str, Any]]:
        """Figures about the whole fit: one set for each target."""
        raise NotImplementedError

    def aic(self) -> np.ndarray:
        return 2 * self.n_parameters - 2 * self.log_likelihood()

    def bic(self) -> np.ndarray:
        return math.log(self.n_samples) * self.n_parameters - 2 * self.log_likelihood()

    def _criteria(self, t: int) -> dict[str, Any]:
        return {"log-likelihood": self.log_likelihood()[t], "AIC": self.aic()[t], "BIC": self.bic()[t]}

    def _covariance_facts(self) -> dict[str, Any]:
        if self.lags is not None:
            return {"covariance": self.cov_type, "periods": self.clusters, "lags": self.lags}
        return {"covariance": self.cov_type} | ({"clusters": self.clusters} if self.clusters else {})

    def stderr(self) -> np.ndarray:
        """A row ``[w, b]`` for each score. A coefficient that the data do not determine has NaN."""
        errors = coefficient_lengths(self.roots, self.centre)
        errors[self.undetermined()] = np.nan
        if self.robust_roots is not None:
            errors[errors < _VANISHED * coefficient_lengths(self.classical_roots(), self.centre)] = np.nan
        return errors

    def stderr_of(self, gradients: np.ndarray) -> np.ndarray:
        """The delta method, for quantities whose `gradients` have the shape quantities × scores × (D + 1)."""
        errors, classical = quantity_lengths(gradients, self.roots), quantity_lengths(gradients, self.classical_roots())
        return np.where(errors < _VANISHED * classical, np.nan, errors)

    def undetermined(self) -> np.ndarray:
        """A mask shaped like `stderr`: the coefficients of dependent columns."""
        d, mask = self.centre.size, np.zeros((len(self.roots), self.centre.size + 1), dtype=bool)
        involved = self.factor.involved() % (d + 1)
        mask[:, involved[involved < d]] = True
        if self.fit_intercept:
            mask[:, d] = not self._spans(np.append(-self.centre, 1.0)[None], _UNDETERMINED)[0]
        return mask

    @property
    def full_rank(self) -> bool:
        """Whether the data determine the score of any row."""
        return not len(self._null_directions)

    def determines(self, X: np.ndarray) -> np.ndarray:
        """For each row of X, whether the data determine its scores."""
        return self._spans(self._forms(X), _OFF_SPAN)

    def determines_quantities(self, gradients: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The same for quantities with the `gradients` of `stderr_of`, each of which sums `sizes` times a row of X."""
        count, scores, width = gradients.shape
        spanned = self._spans(gradients.reshape(-1, width), _OFF_MEAN, np.repeat(sizes, scores)[:, None])
        return np.all(spanned.reshape(count, scores), axis=1)

    def estimable(self, columns: np.ndarray) -> np.ndarray:
        """Rows that span the combinations of these columns' coefficients which the data determine."""
        directions = self._null_directions[:, columns]
        directions = directions[directions.any(axis=1)]
        if not len(directions):
            return np.eye(columns.size)
        units = np.abs(directions).max(axis=0)
        units[units == 0] = 1.0
        directions = directions / units
        _, singular, right = np.linalg.svd(directions / np.linalg.norm(directions, axis=1)[:, None])
        rows = right[np.count_nonzero(singular > _UNDETERMINED) :]
        return np.where(np.abs(rows) > _UNDETERMINED**2, rows, 0.0) / units

    def _forms(self, X: np.ndarray) -> np.ndarray:
        """The rows as multipliers of ``[w, the score at centre]``."""
        return np.column_stack([X - self.centre, np.ones(len(X))])

    @cached_property
    def _null_directions(self) -> np.ndarray:
        """Rows of ``[w, the score at centre]`` that change the score of no training row."""
        factor, width = self.factor, self.centre.size + 1
        if factor.mix is None or factor.dependent is None:
            return np.empty((0, width))
        # The factor of centred columns lacks the intercept, and that of several classes has a block for each.
        directions = np.zeros((factor.dependent.size, max(factor.size, width)))
        directions[:, factor.kept] = -factor.mix.T
        directions[np.arange(factor.dependent.size), factor.dependent] = 1.0
        directions = directions.reshape(-1, width)
        if not self.fit_intercept:
            directions[:, -1] = 0.0
        return directions[directions.any(axis=1)]

    def _spans(self, forms: np.ndarray, tolerance: float, sizes: np.ndarray | float = 1.0) -> np.ndarray:
        """Whether each row of `forms` is a combination of training rows: no null direction then changes it."""
        directions, width = self._null_directions, self.centre.size + 1
        if not len(directions):
            return np.ones(len(forms), dtype=bool)
        assert self.factor.kept is not None
        spread = np.zeros(width)
        spread[self.factor.kept % width] = self.factor.scale / math.sqrt(self.n_samples)
        slack = tolerance * spread + _CENTRING * np.append(np.abs(self.centre), 0.0)
        with blas_threads(forms.size * len(directions), None):
            allowed = (tolerance * np.abs(forms) + sizes * slack) @ np.abs(directions.T)
            return (np.abs(forms @ directions.T) <= allowed).all(axis=1)

    def plain_roots(self) -> np.ndarray:
        """The roots for ``[b, w]``, or for w alone where there is no intercept."""
        slopes = self.roots[:, :, :-1]
        level = self.roots[:, :, -1] - np.einsum("krj,j->kr", slopes, self.centre)
        return np.concatenate([level[:, :, None], slopes], axis=2) if self.fit_intercept else slopes

    def note(self) -> str:
        """What a reader of the summary must know."""
        return ""

    def score_stderr(self, X: np.ndarray, roots: np.ndarray | None = None) -> np.ndarray:
        """N × scores."""
        rows, roots = X - self.centre, self.roots if roots is None else roots
        with blas_threads(rows.size * roots.shape[1], None):
            return np.column_stack([np.linalg.norm(rows @ root[:, :-1].T + root[:, -1], axis=1) for root in roots])

    def quantile(self, level: float) -> float:
        from scipy import special

        tail = (1 - arguments.number("level", level, 0, 1, ends="()")) / 2
        return -float(special.ndtri(tail) if math.isinf(self.t_degrees) else special.stdtrit(self.t_degrees, tail))

    def p_values(self, statistics: np.ndarray) -> np.ndarray:
        from scipy import special

        far = -np.abs(statistics)
        return 2 * (special.ndtr(far) if math.isinf(self.t_degrees) else special.stdtr(self.t_degrees, far))


def quantity_lengths(gradients: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """The standard deviations that `roots` give to quantities with these `gradients`."""
    with blas_threads(gradients.size * roots.shape[1], None):
        return np.linalg.norm(np.tensordot(gradients, roots, ((1, 2), (0, 2))), axis=1)


def coefficient_lengths(roots: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The standard deviations that `roots` give to ``[w, b]``, with a row for each score."""
    intercept = roots[:, :, -1] - np.einsum("krj,j->kr", roots[:, :, :-1], centre)
    squares = np.einsum("krj,krj->kj", roots, roots)
    squares[:, -1] = np.einsum("kr,kr->k", intercept, intercept)
    return np.sqrt(squares)


@dataclass(eq=False)
class Centred(Estimates):
    """From the factor of the centred X'X."""

    weight_sum: float

    @property
    def n_parameters(self) -> int:
        return self.factor.rank + self.fit_intercept + self.absorbed

    def unit_roots(self) -> np.ndarray:
        root = np.zeros((self.factor.rank + 1, self.centre.size + 1))
        with blas_threads(self.factor.rank**3, None):
            root[:-1, :-1], root[-1, -1] = self.factor.inverse_root(), self.fit_intercept / math.sqrt(self.weight_sum)
        return root[None]


@dataclass(eq=False)
class DistributionFree(Centred):
    """For a loss that is no likelihood. Its covariance is always a sandwich; the classical roots are a yardstick."""

    @property
    def t_degrees(self) -> float:
        return self.clusters - 1 if self.clusters else self.residual_degrees

    def log_likelihood(self) -> np.ndarray:
        raise UnavailableError("This model assumes no distribution, so it has no likelihood.")
