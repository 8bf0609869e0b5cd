"""What an unpenalised fit keeps for inference. It is O(D²), holds no rows, and computes nothing until asked."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastreg.problem.cholesky import TriangularFactor
from fastreg.problem.moments import Moments, fineprint, products
from fastreg.runtime import arguments
from fastreg.runtime.errors import UnavailableError
from fastreg.runtime.pickling import pickled_by_name
from fastreg.runtime.threads import blas_threads

PRECISIONS = " Weights are precisions, not counts of rows: a row's noise has the variance sigma² / weight."
_UNDETERMINED = 1e-7  # the intercept is undetermined if more than this share of its terms lies along a null direction
_OFF_SPAN = 1e-4  # a prediction is undetermined past this share, which allows for rows stored in single precision
_OFF_MEAN = 1e-6  # a mean of many rows is undetermined if more than this share of it lies along a null direction
_CENTRING = 1e-13  # centring leaves a rounding error of this share of a column's mean in each row
_RUNS_AWAY = 1e-4  # the share of a combination that may lie along directions with no finite optimum, from rounding
_IN_SPAN = 1e-12  # the share of a column of ones that the other columns may leave unexplained, and still hold it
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
    clusters: int | None = None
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
        return self.clusters - 1 if self.clusters else math.inf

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
        clusters = {"clusters": self.clusters} if self.clusters else {}
        return {**clusters, "log-likelihood": self.log_likelihood()[t], "AIC": self.aic()[t], "BIC": self.bic()[t]}

    def stderr(self) -> np.ndarray:
        """A row ``[w, b]`` for each score. A coefficient that the data do not determine has NaN."""
        errors = coefficient_lengths(self.roots, self.centre)
        errors[self.undetermined()] = np.nan
        if self.robust_roots is not None:
            errors[errors < _VANISHED * coefficient_lengths(self.classical_roots(), self.centre)] = np.nan
        return errors

    def stderr_of(self, gradients: np.ndarray) -> np.ndarray:
        """The delta method, for quantities whose `gradients` have the shape quantities × scores × (D + 1)."""
        errors, classical = _lengths(gradients, self.roots), _lengths(gradients, self.classical_roots())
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


def _lengths(gradients: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """The standard deviations that `roots` give to quantities with these `gradients`."""
    with blas_threads(gradients.size * roots.shape[1], None):
        return np.linalg.norm(np.tensordot(gradients, roots, ((1, 2), (0, 2))), axis=1)


def coefficient_lengths(roots: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The standard deviations that `roots` give to ``[w, b]``, with a row for each score."""
    intercept = roots[:, :, -1] - np.einsum("krj,j->kr", roots[:, :, :-1], centre)
    return np.column_stack([np.linalg.norm(roots[:, :, :-1], axis=1), np.linalg.norm(intercept, axis=1)])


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

    def _covariance_facts(self) -> dict[str, Any]:
        return {"covariance": self.cov_type} | ({"clusters": self.clusters} if self.clusters else {})


@pickled_by_name
@dataclass(eq=False)
class Gaussian(Centred):
    """y = Xw + b + noise of variance σ²/weight."""

    log_weight_sum: float
    rss: np.ndarray
    tss: np.ndarray
    own_constant: bool = False  # with no intercept, whether the columns span one; `tss` is then about the mean

    @classmethod
    def of(cls, moments: Moments, factor: TriangularFactor, rss: np.ndarray, fit_intercept: bool) -> Gaussian:
        d, tss = moments.n_features, products(moments, True).squares
        centre, own_constant = moments.mean[:d], False
        if not fit_intercept:
            own_constant = bool(1 - moments.weight_sum * factor.solve(centre[None])[0] @ centre < _IN_SPAN)
            centre, tss = np.zeros(d), tss + (not own_constant) * moments.weight_sum * moments.mean[d:] ** 2
        weights = moments.weight_sum, fineprint(moments).log_weight_sum
        return cls(factor, centre, moments.n_samples, fit_intercept, *weights, rss, tss, own_constant=own_constant)

    @property
    def t_degrees(self) -> float:
        return self.residual_degrees if self.robust_roots is None else super().t_degrees

    def note(self) -> str:
        if self.weight_sum == self.n_samples and self.log_weight_sum == 0:
            return ""
        return PRECISIONS

    def sigma(self) -> np.ndarray:
        return np.sqrt(self.rss / self.residual_degrees)

    def classical_roots(self) -> np.ndarray:
        return self.sigma()[:, None, None] * self.unit_roots()

    def log_likelihood(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return (self.log_weight_sum - self.n_samples * (np.log(2 * np.pi * self.rss / self.n_samples) + 1)) / 2

    def facts(self) -> list[dict[str, Any]]:
        from scipy import special

        degrees, rank, out = self.residual_degrees, self.factor.rank - self.own_constant, []
        centred = self.fit_intercept or self.own_constant or self.absorbed > 0
        with np.errstate(divide="ignore", invalid="ignore"):
            unexplained, f = (
                self.rss / (self.whole_deviance or self.tss),
                (self.tss - self.rss) / rank / self.sigma() ** 2,
            )
        for t, share in enumerate(unexplained):
            facts: dict[str, Any] = {"rows": self.n_samples, "residual df": degrees, "sigma": self.sigma()[t]}
            facts["R-squared"] = 1 - share
            facts["adjusted R-squared"] = 1 - share * (self.n_samples - centred) / degrees
            if self.absorbed:
                facts["within R-squared"] = 1 - self.rss[t] / (self.tss[t] or np.nan)
            if not centred:
                facts["R-squared and F"] = "uncentred"
            if self.robust_roots is None:
                facts.update({"F": f[t], "p of F": special.fdtrc(rank, degrees, f[t])})
            out.append({**facts, **self._criteria(t), "condition": self.factor.condition, "covariance": self.cov_type})
        return out


@pickled_by_name
@dataclass(eq=False)
class Wald(Estimates):
    """Logistic regression, from the factor of its Hessian. Multinomial weights sum to 0 over the classes."""

    deviance: float
    null_deviance: float
    weighted: bool = False  # the user gave each row a weight
    _: KW_ONLY
    class_weighted: bool = False  # the default errors are a sandwich, which takes the rows' own weights as counts
    # Where the likelihood has no finite maximum, `factor` is that of the columns alone. These are then the roots of the
    # inverse Hessian along the directions that have one, and roots of unit curvature along those that do not.
    finite_roots: np.ndarray | None = None
    runaway_roots: np.ndarray | None = None

    def _weights_note(self) -> str:
        if self.robust_roots is not None and not self.class_weighted:
            return " Weights are sampling weights: each row is one observation."
        return " Weights are counts: a row of weight 2 is as two rows."

    def note(self) -> str:
        note = self._weights_note() if self.weighted else ""
        if self.class_weighted:
            note += " Class weights are not counts, so the errors are a sandwich."
        if self.runaway_roots is not None:
            note += " A coefficient with no finite estimate has NaN for its error."
        return note

    @property
    def _scores(self) -> int:
        return self.factor.size // (self.centre.size + 1)

    @property
    def n_parameters(self) -> int:
        if self.finite_roots is not None:
            return self.factor.rank * max(len(self.finite_roots) - 1, 1) + self.absorbed
        return self.factor.rank // self._scores * max(self._scores - 1, 1) + self.absorbed

    def unit_roots(self) -> np.ndarray:
        if self.finite_roots is not None:
            return self.finite_roots
        with blas_threads(self.factor.rank**3, None):
            roots = self.factor.inverse_root().reshape(-1, self._scores, self.centre.size + 1).transpose(1, 0, 2)
        return roots if len(roots) == 1 else roots - roots.mean(axis=0)

    @cached_property
    def _column_roots(self) -> np.ndarray:
        """Of unit curvature along every direction, which `runaway_roots` are a part of."""
        with blas_threads(self.factor.rank**3, None):
            return self.factor.inverse_root()[None]

    def undetermined(self) -> np.ndarray:
        """Those that run away too."""
        if self.runaway_roots is None:
            return super().undetermined()
        away, whole = (coefficient_lengths(roots, self.centre) for roots in (self.runaway_roots, self._column_roots))
        return super().undetermined() | (away > _RUNS_AWAY * whole)

    @property
    def full_rank(self) -> bool:
        return self.runaway_roots is None and super().full_rank

    def determines_quantities(self, gradients: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        spanned = super().determines_quantities(gradients, sizes)
        if self.runaway_roots is None:
            return spanned
        whole = np.linalg.norm([_lengths(own[:, None], self._column_roots) for own in gradients.swapaxes(0, 1)], axis=0)
        return spanned & (_lengths(gradients, self.runaway_roots) <= _RUNS_AWAY * whole)

    def determines(self, X: np.ndarray) -> np.ndarray:
        spanned = super().determines(X)
        if self.runaway_roots is None:
            return spanned
        forms = self._forms(X)
        with blas_threads(forms.size * forms.shape[1], None):
            away, whole = (
                np.linalg.norm(forms @ roots.reshape(-1, forms.shape[1]).T, axis=1)
                for roots in (self.runaway_roots, self._column_roots)
            )
        return spanned & (away <= _RUNS_AWAY * whole)

    def log_likelihood(self) -> np.ndarray:
        return np.array([-self.deviance / 2])

    def facts(self) -> list[dict[str, Any]]:
        null = self.whole_deviance or self.null_deviance
        facts = {"rows": self.n_samples, "deviance": self.deviance, "null deviance": null}
        facts["deviance explained"] = 1 - self.deviance / (null or math.nan)
        return [{**facts, **self._criteria(0), "covariance": self.cov_type}]
