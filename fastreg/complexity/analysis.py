"""What the raw timings say: exponents, winners, crossovers, and a sentence for each figure."""

import math
from typing import Any

import numpy as np

from fastreg.complexity.races import KINDS, SOLVERS
from fastreg.models.linear.least_squares import LinearRegression

NAMES = {"cholesky": "Cholesky", "lbfgs": "L-BFGS", "gd": "gradient descent", "sgd": "SGD"}
STAGES = {"xty": "X'y", "gram": "X'X", "cholesky": "Cholesky", "gradient": "one gradient"}
THEORY = {"cholesky_D": 3, "gram_D": 2, "gram_N": 1, "gradient_D": 1, "gradient_N": 1, "xty_D": 1, "xty_N": 1}
ALLOWED = 0.4  # the largest difference between a measured exponent and its theory that counts as agreement

Report = dict[str, Any]


def seconds(run: dict[str, Any]) -> float:
    return min(run["seconds"], default=math.inf)


def winner(cell: dict[str, Any]) -> str:
    return min(SOLVERS, key=lambda solver: seconds(cell["solvers"][solver]))


def regret(cell: dict[str, Any]) -> float:
    return seconds(cell["solvers"]["auto"]) / seconds(cell["solvers"][winner(cell)])


def cells(rows: list[dict[str, Any]], **wanted: Any) -> list[dict[str, Any]]:
    return [row for row in rows if all(row[key] == value for key, value in wanted.items())]


def _fit_exponent(report: Report, key: str) -> dict[str, Any]:
    stage, axis = key.split("_")
    rows = cells(report["stages"], stage=stage, axis=axis, fitted=True)
    line = LinearRegression().fit(np.log([[row[axis]] for row in rows]), np.log([seconds(row) for row in rows]))
    slope, largest = float(line.coef_[0]), rows[-1]
    return {
        "measured": slope,
        "interval": line.conf_int()[0].tolist(),
        "theory": THEORY[key],
        "agrees": abs(slope - THEORY[key]) <= ALLOWED,
        "range": [rows[0][axis], largest[axis]],
        "gflops": largest["flops"] / seconds(largest) / 1e9,
        "gbytes": largest["bytes"] / seconds(largest) / 1e9,
    }


def _crossover(sweep: list[dict[str, Any]]) -> float | None:
    """The D from which some descent stays ahead, interpolated in logarithms; None if the direct solve ends ahead."""
    columns = np.log([cell["D"] for cell in sweep])
    lead = [
        math.log(seconds(cell["solvers"]["cholesky"]))
        - math.log(min(seconds(cell["solvers"][solver]) for solver in SOLVERS[1:]))
        for cell in sweep
    ]
    behind = [k for k, value in enumerate(lead) if value <= 0]
    if not behind or (k := behind[-1]) == len(lead) - 1:
        return None if behind else float(sweep[0]["D"])
    share = lead[k] / (lead[k] - lead[k + 1]) if math.isfinite(lead[k]) else 1.0
    return float(f"{math.exp(columns[k] + share * (columns[k + 1] - columns[k])):.2g}")


def growth(report: Report, solver: str) -> dict[str, list[float]]:
    """A solver's time and memory along the sweep. SGD's time is that to the loose accuracy, the only one it reaches."""
    sweep = cells(report["sweep"], accuracy="loose" if solver == "sgd" else "tight")
    shares = [cell["solvers"][solver].get("certificate_share") for cell in sweep]
    return {
        "D": [cell["D"] for cell in sweep],
        "seconds": [seconds(cell["solvers"][solver]) for cell in sweep],
        "peak_bytes": [cell["solvers"][solver]["peak_bytes"] for cell in sweep],
        "certificate_share": [math.nan if share is None else share for share in shares],
    }


def _growth_exponents(report: Report, solver: str) -> dict[str, float | None]:
    """Over the widest problems that it solved: three for its time, which is noisy, and two for its memory."""
    found, exponents = growth(report, solver), dict[str, float | None]()
    for name, count in ("seconds", 3), ("peak_bytes", 2):
        points = np.log([pair for pair in zip(found["D"], found[name], strict=True) if pair[1] < math.inf][-count:])
        exponents[name] = float(np.polyfit(points[:, 0], points[:, 1], 1)[0]) if len(points) > 1 else None
    return exponents


def analyse(report: Report) -> Report:
    """The report with its derived figures, made anew from its raw timings."""
    fits = {key: _fit_exponent(report, key) for key in THEORY}
    worst = max(map(regret, cells(report["map"], accuracy="tight")))
    report = {
        **report,
        "exponents": {key: fit["measured"] for key, fit in fits.items()},
        "exponent_fits": fits,
        "solver_exponents": {solver: _growth_exponents(report, solver) for solver in SOLVERS},
        "crossover_D": {name: _crossover(cells(report["sweep"], accuracy=name)) for name in report["accuracies"]},
        "auto_worst_regret": worst if math.isfinite(worst) else None,  # None: it fell short of the accuracy
    }
    sentences = {
        "advice": _advice,
        "stages": _on_stages,
        "crossover": _on_crossover,
        "growth": _on_growth,
        "map": _on_map,
        "traces": _on_traces,
        "paths": _on_paths,
    }
    return {**report, "conclusions": {name: write(report) for name, write in sentences.items()}}


def _descent_wins(rows: list[dict[str, Any]]) -> str:
    return f"{sum(winner(cell) != 'cholesky' for cell in rows)} of {len(rows)}"


def _advice(report: Report) -> list[str]:
    worst, lines = report["auto_worst_regret"], []
    lines.append(
        'solver="auto" fell short of the default accuracy on some problem here: see the map.'
        if worst is None
        else f'Leave solver="auto": on the problems measured here it never took more than {worst:.2f} times '
        "as long as the fastest solver."
    )
    for name, aim in (
        ("tight", "For an exact answer"),
        ("loose", f"For an MSE within {100 * report['accuracies']['loose'] ** 2:g}% of the best"),
    ):
        last, crossover = cells(report["sweep"], accuracy=name)[-1], report["crossover_D"][name]
        lines.append(
            f"{aim}, Cholesky is the fastest at {last['D']:,} columns, the most that were tried."
            if crossover is None
            else f"{aim}, use Cholesky up to about {crossover:,.0f} columns. "
            f"Past that, {NAMES[winner(last)]} is faster if the columns are only mildly correlated."
        )
    ill = cells(report["map"], kind="ill", accuracy="tight")
    return [
        *lines,
        f"With strongly correlated columns, descent reached the exact answer first in {_descent_wins(ill)} problems.",
    ]


def _on_stages(report: Report) -> str:
    fits = report["exponent_fits"]
    off = [
        f"{STAGES[key[:-2]]} in {key[-1]} ({fit['measured']:.2f} for {fit['theory']})"
        for key, fit in fits.items()
        if not fit["agrees"]
    ]
    verdict = (
        f"These exponents are more than {ALLOWED} from the theory, which caches, threads or a busy machine can cause: "
        f"{', '.join(off)}."
        if off
        else f"Every exponent is within {ALLOWED} of the theory."
    )
    flops = fits["gram_D"]["gflops"] / report["limits"]["gflops"]
    read = fits["gradient_N"]["gbytes"] / report["limits"]["gbytes"]
    return (
        f"{verdict} X'X runs at {flops:.0%} of this machine's best rate of arithmetic, and a gradient reads X at "
        f"{read:.0%} of the speed of BLAS's dot product."
    )


def _on_crossover(report: Report) -> str:
    parts = [
        f"at {name} accuracy "
        + (
            "Cholesky is still ahead at the largest D"
            if at is None
            else f"descent overtakes Cholesky near D = {at:,.0f}"
        )
        for name, at in report["crossover_D"].items()
    ]
    return f"With {report['sweep'][0]['N']:,} well-conditioned rows, {'; '.join(parts)}."


def _on_growth(report: Report) -> str:
    exponents, last = report["solver_exponents"], report["sweep"][-1]
    times = [
        f"{NAMES[solver]} D^{own['seconds']:.1f}" for solver, own in exponents.items() if own["seconds"] is not None
    ]
    sizes = [f"{NAMES[solver]} {run['peak_bytes'] / 1e6:.3g} MB" for solver, run in last["solvers"].items()]
    return f"Time grows as: {', '.join(times)}. At D = {last['D']:,}, the memory beside X is: {', '.join(sizes)}."


def _on_map(report: Report) -> str:
    parts = [
        f"{title}, {_descent_wins(cells(report['map'], kind=kind, accuracy='tight'))} and "
        f"{_descent_wins(cells(report['map'], kind=kind, accuracy='loose'))}"
        for kind, title in KINDS.items()
    ]
    worst = max(cells(report["map"], accuracy="tight"), key=regret)
    return (
        f"The cells that descent wins, at tight and at loose accuracy: {'; '.join(parts)}. Cholesky wins the rest. "
        f"The worst cell for auto is {worst['N']:,} × {worst['D']:,} ({KINDS[worst['kind']]}), at "
        f"{regret(worst):.2f} times the winner's time."
    )


def _on_traces(report: Report) -> str:
    traces = report["traces"]["solvers"]
    done = traces["cholesky"]["seconds"][0]
    reached = []
    for solver in SOLVERS[1:]:
        steps = max(int(np.searchsorted(traces[solver]["seconds"], done)), 1)
        reached.append(f"{NAMES[solver]} {min(traces[solver]['errors'][:steps]):.1g}")
    return f"Cholesky is exact after {1e3 * done:.0f} ms, when the others' errors are: {', '.join(reached)}."


def _on_paths(report: Report) -> str:
    parts = []
    for name, path in report["paths"]["iterates"].items():
        distance = np.linalg.norm(np.subtract(path, report["paths"]["optimum"]), axis=1)
        near = np.flatnonzero(distance <= 0.01 * distance[0])
        parts.append(
            f"{name}, "
            + (
                f"{near[0]}"
                if near.size
                else "diverges"
                if distance[-1] > distance[0]
                else f"more than {len(path) - 1}"
            )
        )
    return f"Steps to cover 99% of the way to the optimum: {'; '.join(parts)}."
