"""The report's figures, drawn from its JSON alone."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastreg.complexity.analysis import NAMES, STAGES, Report, cells, growth, seconds, winner
from fastreg.complexity.races import KINDS
from fastreg.runtime.errors import optional

_COLOURS = {"cholesky": "#0072b2", "lbfgs": "#e69f00", "gd": "#009e73", "sgd": "#cc79a7"}
_STAGE_COLOURS = {"xty": "#999999", "gram": "#56b4e9", "cholesky": "#0072b2", "gradient": "#d55e00"}


def _figure(rows: int, columns: int, height: float, **options: Any) -> tuple[Any, Any]:
    figure = optional("matplotlib.figure", "plot").Figure(figsize=(10, height), dpi=110, layout="constrained")
    return figure, np.ravel(figure.subplots(rows, columns, **options))


def _title(report: Report, accuracy: str) -> str:
    return f"{accuracy} accuracy (error ≤ {report['accuracies'][accuracy]:g})"


def _duration(seconds: float) -> str:
    rounded = float(f"{seconds:.2g}")
    return f"{rounded:g} s" if rounded >= 1 else f"{1e3 * rounded:g} ms"


def stages(report: Report) -> Any:
    figure, axes = _figure(1, 2, 4)
    for ax, axis, other in zip(axes, "DN", "ND", strict=True):
        for stage, label in STAGES.items():
            if not (rows := cells(report["stages"], stage=stage, axis=axis)):
                continue
            x = [row[axis] for row in rows]
            y = [seconds(row) for row in rows]
            fit = report["exponent_fits"][f"{stage}_{axis}"]
            label += f": {fit['measured']:.2f} (theory {fit['theory']})"
            ax.loglog(x, y, "o-", color=_STAGE_COLOURS[stage], fillstyle="none", linewidth=1)
            k = x.index(fit["range"][0])
            ax.loglog(x[k:], y[k:], "o-", color=_STAGE_COLOURS[stage], linewidth=2.5, label=label)
        ax.set(
            xlabel=f"{axis}, with {other} = {cells(report['stages'], stage='gram', axis=axis)[0][other]:,}",
            ylabel="seconds",
        )
        ax.legend(title="exponent over the filled points", fontsize="small", title_fontsize="small")
    return figure


def crossover(report: Report) -> Any:
    figure, axes = _figure(1, 2, 3.6, sharey=True)
    for ax, accuracy in zip(axes, ("tight", "loose"), strict=True):
        sweep = cells(report["sweep"], accuracy=accuracy)
        for solver, label in NAMES.items():
            times = np.array([seconds(cell["solvers"][solver]) for cell in sweep])
            label += "" if np.isfinite(times).any() else " (never gets there)"
            ax.loglog(
                [cell["D"] for cell in sweep],
                np.where(np.isfinite(times), times, np.nan),
                "o-",
                markersize=4,
                color=_COLOURS[solver],
                label=label,
            )
        if (at := report["crossover_D"][accuracy]) is not None:
            ax.axvline(at, color="0.3", linestyle="--", linewidth=1)
            ax.text(at / 1.08, 0.03, f"crossover: D ≈ {at:,.0f}", transform=ax.get_xaxis_transform(), ha="right")
        ax.set(title=_title(report, accuracy), xlabel=f"columns D, with N = {sweep[0]['N']:,} rows")
        ax.legend(fontsize="small", loc="upper left")
    axes[0].set_ylabel("seconds to fit")
    return figure


def growths(report: Report) -> Any:
    figure, (times, memory, shares) = _figure(1, 3, 4.6)
    for solver, name in NAMES.items():
        found, style = growth(report, solver), {"color": _COLOURS[solver], "marker": "o", "markersize": 4}
        for ax, key, unit in (times, "seconds", 1.0), (memory, "peak_bytes", 1e6):
            values, exponent = np.array(found[key]) / unit, report["solver_exponents"][solver][key]
            label = name if exponent is None else f"{name}: {exponent:.2f}"
            ax.loglog(found["D"], np.where(np.isfinite(values), values, np.nan), label=label, **style)
        if np.isfinite(found["certificate_share"]).any():
            shares.semilogx(found["D"], 100 * np.array(found["certificate_share"]), label=name, **style)
    times.set(title="time", ylabel="seconds")
    memory.set(title="memory beside X", ylabel="MB")
    shares.set(title="certificate and set-up", ylabel="% of the time", ylim=(0, 100))
    for ax in times, memory:
        ax.legend(
            title="exponent in D",
            fontsize="small",
            title_fontsize="small",
            loc="upper center",
            bbox_to_anchor=(0.5, -0.1),
        )
    figure.supxlabel(f"columns D, with N = {report['sweep'][0]['N']:,} rows", fontsize="medium")
    return figure


def winners(report: Report) -> Any:
    figure, axes = _figure(len(KINDS), 2, 10, sharey=True)
    rows = sorted({cell["N"] for cell in report["map"]})
    panels = [(kind, accuracy) for kind in KINDS for accuracy in ("tight", "loose")]
    for ax, (kind, accuracy) in zip(axes, panels, strict=True):
        own = cells(report["map"], kind=kind, accuracy=accuracy)
        columns = sorted({cell["D"] for cell in own})
        for cell in own:
            x, y, best = columns.index(cell["D"]), rows.index(cell["N"]), winner(cell)
            ax.bar(x, 0.94, 0.96, y - 0.47, color=_COLOURS[best])
            label = f"{'GD' if best == 'gd' else NAMES[best]}\n{_duration(seconds(cell['solvers'][best]))}"
            ax.text(x, y, label, ha="center", va="center", fontsize=8.5, color="w" if best == "cholesky" else "k")
        ax.set_xticks(range(len(columns)), [f"{d:,}" for d in columns])
        ax.set_yticks(range(len(rows)), [f"{n:,}" for n in rows])
        ax.set_title(f"{KINDS[kind]}: {accuracy}", fontsize="medium")
    figure.supxlabel("columns D", fontsize="medium")
    figure.supylabel("rows N", fontsize="medium")
    return figure


def traces(report: Report) -> Any:
    figure, (ax,) = _figure(1, 1, 3.8)
    found = report["traces"]
    for solver, trace in found["solvers"].items():
        errors = np.maximum(trace["errors"], 1e-8)
        ax.loglog(
            trace["seconds"],
            errors,
            "*" if solver == "cholesky" else ".-",
            markersize=14 if solver == "cholesky" else 3,
            color=_COLOURS[solver],
            label=NAMES[solver],
        )
    ax.set(
        xlabel="seconds",
        ylabel="error (exact is drawn at 1e-8)",
        title=f"{found['N']:,} × {found['D']:,}, well-conditioned",
    )
    ax.legend(fontsize="small")
    return figure


def paths(report: Report) -> Any:
    found = report["paths"]
    figure, axes = _figure(1, len(found["iterates"]), 2.5, sharex=True, sharey=True)
    offsets = np.stack(np.meshgrid(*[np.linspace(-2.8, 2.8, 100)] * 2), axis=-1)
    heights, grid = (np.einsum("abi,ij,abj->ab", offsets, found["hessian"], offsets), offsets + found["optimum"])
    for ax, (name, path) in zip(axes, found["iterates"].items(), strict=True):
        ax.contour(
            grid[..., 0],
            grid[..., 1],
            heights,
            np.linspace(0.3, math.sqrt(heights.max()), 12) ** 2,
            colors="0.8",
            linewidths=0.7,
        )
        ax.autoscale(False)
        ax.plot(*np.transpose(path), ".-", color="#d55e00", markersize=4, linewidth=0.8)
        ax.plot(*path[0], "ks", markersize=4)
        ax.plot(*found["optimum"], "k*")
        ax.set(title=name, xlabel="w₁", aspect="equal")
    axes[0].set_ylabel("w₂")
    return figure


FIGURES: dict[str, Callable[[Report], Any]] = {
    "stages": stages,
    "crossover": crossover,
    "growth": growths,
    "map": winners,
    "traces": traces,
    "paths": paths,
}
