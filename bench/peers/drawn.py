"""Who can solve a draw. An answer is ``(coef, intercept)`` for each alpha; for CV, the held-out error of each."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model, svm

import fastreg
from bench.peers import TOLERANCES, Peer, by_columns, lasso, tables, weights
from bench.problems import Problem
from bench.problems.drawn import FOLDS, Draw
from bench.timing import SelfTimed

_DECADES = TOLERANCES[3::2]
_MOST_GRAM_COLUMNS = 3000  # past which the peers' direct solves are far behind their iterative ones


def _model(library: Any, draw: Draw, alpha: float, **options: Any) -> Any:
    n, ratio = len(draw.y), draw.l1_ratio
    if draw.loss == "squared":
        if ratio:
            return library.ElasticNet(alpha, l1_ratio=ratio, **options)
        return library.Ridge(alpha * n, **options) if alpha or options else library.LinearRegression()
    if draw.loss == "poisson":
        return library.PoissonRegressor(alpha=alpha, **options, **{"l1_ratio": ratio} if ratio else {})
    if draw.loss == "hinge":
        return library.LinearSVC(C=1 / (alpha * n), fit_intercept=False, **options)  # liblinear would penalise it
    return library.LogisticRegression(C=1 / (alpha * n) if alpha else np.inf, l1_ratio=ratio, **options)


def _cross_validated(library: Any, draw: Draw, **options: Any) -> np.ndarray:
    rows = len(draw.y) * (FOLDS - 1) / FOLDS
    if draw.loss == "logistic":
        model = library.LogisticRegressionCV(
            Cs=1 / (draw.alphas * rows), l1_ratios=[draw.l1_ratio], cv=draw.splits, scoring="neg_log_loss",
            use_legacy_attributes=False, **options,
        )  # fmt: skip
        return -model.fit(draw.X, draw.y).scores_.mean(axis=0).ravel()
    if draw.l1_ratio:
        model = library.ElasticNetCV(alphas=draw.alphas, l1_ratio=draw.l1_ratio, cv=draw.splits, **options)
        return model.fit(draw.X, draw.y).mse_path_.mean(axis=-1)
    return -np.array([library.RidgeCV(draw.alphas * rows).fit(draw.X, draw.y).best_score_])


def _solve(library: Any, draw: Draw, tol: float | None = None, **options: Any) -> Any:
    options |= {} if tol is None else {"tol": tol, "max_iter": 2000}
    if draw.task == "cv":
        return _cross_validated(library, draw, **options)
    model = _model(library, draw, draw.alphas[0], **options)
    if draw.task == "fit":
        return [weights(model.fit(draw.X, draw.y, sample_weight=draw.weight))]
    if library is fastreg:
        path = fastreg.regularization_path(model, draw.X, draw.y, draw.weight, alphas=draw.alphas)
        return list(zip(path.coefs, path.intercepts, strict=True))
    X, model = by_columns(draw.X), model.set_params(warm_start=True)
    fits = (model.set_params(alpha=alpha).fit(X, draw.y, draw.weight) for alpha in draw.alphas)
    return [(fit.coef_.copy(), fit.intercept_) for fit in fits]


def ours(draw: Draw) -> Any:
    return [(tables.absorbing(draw.table), 0.0)] if draw.table else _solve(fastreg, draw)


def _absorbing(peer: Peer, draw: Draw, setting: Any) -> Any:
    answer = peer.fit(draw.table, setting)
    return SelfTimed([(answer.answer, 0.0)], answer.seconds) if isinstance(answer, SelfTimed) else [(answer, 0.0)]


def _normal_equations(draw: Draw, _: None) -> Any:
    X, y, n = np.asarray(draw.X, dtype=float), draw.y, len(draw.y)
    weighted = X.T if draw.weight is None else X.T * draw.weight
    mean, level = weighted @ np.ones(n) / n, np.average(y, weights=draw.weight)
    gram = weighted @ X / n - np.outer(mean, mean) + draw.alphas[0] * np.eye(mean.size)
    coef = np.linalg.solve(gram, weighted @ y / n - level * mean)
    return [(coef, level - mean @ coef)]


def _row_equations(draw: Draw, _: None) -> Any:
    X, n = np.asarray(draw.X, dtype=float), len(draw.y)
    mean, level = X.mean(axis=0), draw.y.mean()
    X = X - mean
    coef = np.linalg.solve(X @ X.T + n * draw.alphas[0] * np.eye(n), draw.y - level) @ X
    return [(coef, level - mean @ coef)]


def _glum(draw: Draw, tol: float) -> SelfTimed:
    """It gets X in float64 for free, as its float32 kernels can crash the process."""
    from glum import GeneralizedLinearRegressor

    family = "poisson" if draw.loss == "poisson" else "binomial"
    model = GeneralizedLinearRegressor(family=family, alpha=draw.alphas[0], l1_ratio=draw.l1_ratio, gradient_tol=tol)
    X, start = draw.matrix, time.perf_counter()
    model.fit(X, draw.y, sample_weight=draw.weight)
    return SelfTimed([weights(model)], time.perf_counter() - start)


def _glmnet(draw: Draw, tol: float) -> SelfTimed:
    family = {"squared": "gaussian", "logistic": "multinomial" if draw.y.max() > 1 else "binomial"}
    family = family.get(draw.loss, draw.loss)
    alphas, ratio, scale = draw.alphas, draw.l1_ratio, 1.0
    if family == "gaussian":  # glmnet scales y, which changes the balance of the two penalties
        centred = draw.y - np.average(draw.y, weights=draw.weight)
        scale = np.sqrt(np.average(centred**2, weights=draw.weight))
        total = ratio + (1 - ratio) * scale
        alphas, ratio = alphas * total, ratio / total
    extra = {"alphas": alphas, "l1_ratio": ratio, "weight": draw.weight}
    if draw.task == "cv":
        return lasso.glmnet(Problem(by_columns(draw.matrix), draw.y, extra | {"folds": FOLDS}), tol, "cv", family)
    answer, seconds = lasso.glmnet(Problem(by_columns(draw.matrix), draw.y, extra), tol, "naive", family)
    return SelfTimed(list(zip(*answer, strict=True)), seconds)


def peers(draw: Draw) -> Iterator[Peer]:
    """Each with its settings from loose to tight. Those that are sure to finish come first, and set the pace."""
    (n, d), dense, single = draw.X.shape, not sparse.issparse(draw.X), draw.task == "fit"
    classes = int(draw.y.max()) + 1 if draw.loss == "logistic" else 1
    direct, binary = d * classes <= _MOST_GRAM_COLUMNS, draw.y.max() == 1

    def scikit(*solvers: str) -> Iterator[Peer]:
        return (Peer(f"scikit-learn {name}", partial(_solve, linear_model, solver=name), _DECADES) for name in solvers)

    if draw.table:
        yield from (Peer(peer.name, partial(_absorbing, peer), peer.settings) for peer in reversed(tables.ABSORBED))
    elif draw.l1_ratio:
        yield Peer("glmnet", _glmnet, TOLERANCES[11::4])
        if draw.loss == "squared":
            options = {"precompute": True} if dense and n > d and not single else {}
            yield Peer("scikit-learn", partial(_solve, linear_model, **options), _DECADES)
        elif single and direct and (binary or draw.loss == "poisson"):
            yield Peer("glum", _glum, _DECADES)
        if single and draw.loss == "logistic" and binary and draw.l1_ratio == 1:
            yield Peer(
                "liblinear", partial(_solve, linear_model, solver="liblinear", intercept_scaling=100.0), _DECADES[:5]
            )
    elif draw.loss == "hinge":
        yield Peer("liblinear", partial(_solve, svm), _DECADES)
    elif draw.loss == "squared":
        if single and dense and direct:
            yield Peer("NumPy", _normal_equations, [None])
        if single and dense and d > n and draw.weight is None:
            yield Peer("NumPy, N x N", _row_equations, [None])
        if dense or not single:
            yield Peer("scikit-learn", partial(_solve, linear_model), [None])
        if single:
            yield from scikit("sparse_cg", "lsqr")
    else:
        yield from scikit(*["newton-cholesky"] * direct, *["newton-cg"] * (draw.loss == "logistic"), "lbfgs")
        if single and direct and (binary or draw.loss == "poisson"):
            yield Peer("glum", _glum, _DECADES)
