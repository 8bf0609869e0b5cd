from fastreg.core.data import Arrays
from fastreg.core.moments import Moments, moments_of
from fastreg.solvers.direct import solve_direct
from fastreg.solvers.wide import solve_wide
def solve_squared(data, penalty, fit_intercept, solver, n_jobs):
    if isinstance(data, Arrays) and data.n_features > data.n_rows:
        return solve_wide(data, penalty, fit_intercept, qr=solver=="qr"), None, data.flat, data.names
    m = moments_of(data)
    return solve_direct(m, None if isinstance(data, Moments) else data, penalty, fit_intercept, qr=solver=="qr", n_jobs=n_jobs), m, m._flat, m.feature_names
