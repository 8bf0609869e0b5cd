"""Peers for Cox's model."""

from functools import partial
from typing import Any

import numpy as np

from bench.peers import TOLERANCES, Peer, by_columns, rscript
from bench.problems import Problem
from bench.timing import SelfTimed


def _coxph(problem: Problem, tol: float) -> SelfTimed:
    coef, seconds = rscript.run("survival.R", {"x": problem.X, "y": problem.y}, tol, "coxph")
    return SelfTimed((coef, 0.0), seconds)


def _glmnet(problem: Problem, tol: float) -> SelfTimed:
    alphas = problem.extra["alphas"]
    coefs, seconds = rscript.run("survival.R", {"x": problem.X, "y": problem.y, "alphas": alphas}, tol, "glmnet")
    return SelfTimed((coefs.reshape(alphas.size, -1), 0.0), seconds)


def _adelie(problem: Problem, tol: float, threads: int) -> Any:
    import adelie

    stop, event = problem.y.T.copy()
    state = adelie.grpnet(
        adelie.matrix.dense(problem.X, n_threads=threads),
        adelie.glm.cox(np.zeros(stop.size), stop, event, tie_method="breslow"),  # which is quicker, and has no ties
        lmda_path=problem.extra["alphas"],
        intercept=False,
        tol=tol,
        irls_tol=tol,
        early_exit=False,
        progress_bar=False,
        n_threads=threads,
    )
    return state.betas.toarray(), 0.0


_FINE = TOLERANCES[7:]  # glmnet and adelie bound squared steps
COX = (Peer("survival::coxph.fit", _coxph, TOLERANCES[1::2]),)
COX_PATH = (
    Peer("adelie", partial(_adelie, threads=1), _FINE, (by_columns,), ".venv-adelie"),
    Peer("adelie, 2 threads", partial(_adelie, threads=2), _FINE, (by_columns,), ".venv-adelie"),
    Peer("glmnet", _glmnet, _FINE, (by_columns,)),
)
