"""Peers for the lasso: a path, one alpha, and cross-validation; and for leave-one-out ridge."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from bench.peers import TOLERANCES, Peer, as_given, by_columns, rscript, weights
from bench.problems import Problem
from bench.timing import SelfTimed


def _estimator_path(model: Any, problem: Problem) -> Any:
    answers = []
    for alpha in problem.extra["alphas"]:
        model.alpha = alpha
        coef, intercept = weights(model.fit(problem.X, problem.y))
        answers.append((coef.copy(), intercept))
    return tuple(map(np.array, zip(*answers, strict=True)))


def _centred_path(path: Any, problem: Problem) -> Any:
    """Give an intercept to a path function that has none. Sparse X is centred implicitly."""
    X, level = problem.X, problem.y.mean()
    mean = np.asarray(X.mean(axis=0)).ravel()
    offsets = {"X_offset": mean, "X_scale": np.ones_like(mean)} if sparse.issparse(X) else {}
    coefs = path(X if offsets else X - mean, problem.y - level, alphas=problem.extra["alphas"], **offsets)[1].T
    return coefs, level - coefs @ mean


def _sklearn(problem: Problem, tol: float) -> Any:
    from sklearn.linear_model import lasso_path

    return _centred_path(partial(lasso_path, tol=tol, max_iter=100_000, copy_X=False), problem)


def _sklearn_single(problem: Problem, tol: float, precompute: bool) -> Any:
    from sklearn.linear_model import Lasso

    if precompute and problem.X.shape[1] > problem.X.shape[0]:
        raise NotImplementedError("no Gram matrix for wide data")
    return _estimator_path(Lasso(tol=tol, max_iter=100_000, precompute=precompute), problem)


def _celer(problem: Problem, tol: float) -> Any:
    from celer import celer_path

    return _centred_path(partial(celer_path, pb="lasso", tol=tol, max_iter=200, prune=True), problem)


def _skglm(problem: Problem, tol: float) -> Any:
    from skglm import Lasso

    return _estimator_path(Lasso(tol=tol, max_iter=200, warm_start=True), problem)


def _response(problem: Problem, family: str) -> np.ndarray:
    return (problem.y > 0).astype(float) if family == "binomial" else problem.y


def _adelie(problem: Problem, tol: float, threads: int, family: str = "gaussian") -> Any:
    import adelie

    wrap = adelie.matrix.sparse if sparse.issparse(problem.X) else adelie.matrix.dense
    state = adelie.grpnet(
        wrap(problem.X, n_threads=threads),
        getattr(adelie.glm, family)(_response(problem, family)),
        groups=problem.extra.get("group_starts"),
        lmda_path=problem.extra["alphas"],
        tol=tol,
        irls_tol=tol,
        early_exit=False,
        progress_bar=False,
        n_threads=threads,
    )
    return state.betas.toarray(), state.intercepts


def glmnet(problem: Problem, tol: float, mode: str, family: str = "gaussian") -> SelfTimed:
    X, alphas = problem.X, problem.extra["alphas"]
    if mode == "covariance" and X.shape[1] > X.shape[0]:
        raise NotImplementedError("no Gram matrix for wide data")
    arrays = {"x": X.data, "i": X.indices, "p": X.indptr} if sparse.issparse(X) else {"x": X}
    arrays |= {"y": _response(problem, family), "alphas": alphas, "l1_ratio": problem.extra.get("l1_ratio", 1)}
    arrays |= {name: problem.extra[name] for name in ("weight", "folds") if problem.extra.get(name) is not None}
    out, seconds = rscript.run("glmnet.R", arrays, tol, mode, family)
    if mode == "cv":
        return SelfTimed(out, seconds)
    table = out.reshape(-1, len(alphas), X.shape[1] + 1).transpose(1, 0, 2)
    table = table if family == "multinomial" else table[:, 0]
    return SelfTimed((table[..., 1:], table[..., 0]), seconds)


def _sklearn_cv(problem: Problem, tol: float, n_jobs: int | None) -> Any:
    from sklearn.linear_model import LassoCV

    model = LassoCV(alphas=problem.extra["alphas"], cv=10, tol=tol, n_jobs=n_jobs)
    return model.fit(problem.X, problem.y).mse_path_.mean(axis=1)


def _sklearn_loo(problem: Problem, _: None, mode: str) -> Any:
    from sklearn.linear_model import RidgeCV

    return -RidgeCV(alphas=problem.extra["alphas"], gcv_mode=mode).fit(problem.X, problem.y).best_score_


COLUMNS, BOTH = (by_columns,), (as_given, by_columns)
_FINE = TOLERANCES[7:]  # glmnet and adelie bound squared steps
_SHARED = (
    Peer("glmnet", partial(glmnet, mode="naive"), _FINE, COLUMNS),
    Peer("glmnet, covariance updates", partial(glmnet, mode="covariance"), _FINE, COLUMNS),
    Peer("adelie", partial(_adelie, threads=1), _FINE, COLUMNS, ".venv-adelie"),
    Peer("adelie, 2 threads", partial(_adelie, threads=2), _FINE, COLUMNS, ".venv-adelie"),
    Peer("celer", _celer, TOLERANCES[3:], COLUMNS),
    Peer("skglm", _skglm, TOLERANCES[3:], COLUMNS),
)
PATH = (*_SHARED, Peer("scikit-learn lasso_path", _sklearn, TOLERANCES[3:], BOTH))
SINGLE = (
    *_SHARED,
    Peer("scikit-learn", partial(_sklearn_single, precompute=False), TOLERANCES, COLUMNS),
    Peer("scikit-learn, Gram", partial(_sklearn_single, precompute=True), TOLERANCES, BOTH),
)
CROSS_VALIDATION = (
    Peer("scikit-learn", partial(_sklearn_cv, n_jobs=None), TOLERANCES[7::2], BOTH),
    Peer("scikit-learn, all cores", partial(_sklearn_cv, n_jobs=-1), TOLERANCES[7::2], BOTH),
    Peer("cv.glmnet", partial(glmnet, mode="cv"), TOLERANCES[13::4], COLUMNS),
)
WIDE_CROSS_VALIDATION = (
    Peer("cv.glmnet", partial(glmnet, mode="cv"), TOLERANCES[5:], COLUMNS),
    Peer("scikit-learn", partial(_sklearn_cv, n_jobs=None), TOLERANCES[1:], COLUMNS),
)
LOGISTIC_CV = (Peer("cv.glmnet", partial(glmnet, mode="cv", family="binomial"), TOLERANCES[5:], COLUMNS),)


def family_path(family: str) -> tuple[Peer, ...]:
    return (
        Peer("adelie", partial(_adelie, threads=1, family=family), _FINE, COLUMNS, ".venv-adelie"),
        Peer("adelie, 2 threads", partial(_adelie, threads=2, family=family), _FINE, COLUMNS, ".venv-adelie"),
        Peer("glmnet", partial(glmnet, mode="naive", family=family), _FINE, COLUMNS),
    )


LEAVE_ONE_OUT = (
    Peer("scikit-learn", partial(_sklearn_loo, mode="auto")),
    Peer("scikit-learn, SVD", partial(_sklearn_loo, mode="svd")),
)
GROUP_PATH = family_path("gaussian")[:2]
