"""`tradeoff`: measure, analyse, draw and write."""

import io
import json
import os
import time
from pathlib import Path
from typing import Any

from fastreg.complexity import races, stages
from fastreg.complexity.analysis import Report, analyse
from fastreg.complexity.effort import DEFAULT, FULL, QUICK, Effort
from fastreg.complexity.figures import FIGURES
from fastreg.complexity.page import page
from fastreg.runtime.errors import optional, warnings_held
from fastreg.runtime.files import replacing
from fastreg.runtime.progress import progress_bar


def tradeoff(
    out: str | os.PathLike[str],
    *,
    quick: bool = False,
    full: bool = False,
    from_json: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """Measure when the direct solve beats descent on this machine. It needs the `plot` extra.

    Parameters
    ----------
    out : path
        The folder for report.html, its figures as PNG, and report.json.
    quick, full : bool
        Smaller problems or far larger ones: half a minute or half an hour on two cores, in place of a few minutes.
    from_json : path, optional
        An earlier report.json, to draw again without timing anything.

    Returns
    -------
    dict
        What report.json holds: ``exponents``, ``crossover_D``, ``auto_worst_regret``, and every raw timing.
    """
    if quick + full + (from_json is not None) > 1:
        raise ValueError("Give at most one of quick, full and from_json.")
    optional("matplotlib", "plot")
    folder = Path(out)
    folder.mkdir(parents=True, exist_ok=True)
    if from_json is None:
        with replacing(folder / "report.json") as file:  # opened first: an unwritable folder fails at once
            report = analyse(measure(QUICK if quick else FULL if full else DEFAULT))
            json.dump(report, file, indent=1)
        _draw(report, folder)
        return report
    try:
        report = analyse(json.loads(Path(from_json).read_text(encoding="utf-8")))
        _draw(report, folder)
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(f"{os.fspath(from_json)} is not a whole report.json: {error!r}") from None
    with replacing(folder / "report.json") as file:
        json.dump(report, file, indent=1)
    return report


def measure(effort: Effort) -> Report:
    start = time.perf_counter()
    report: Report = {
        "effort": effort.name,
        "hardware": stages.hardware(),
        "versions": stages.versions(),
        "accuracies": races.ACCURACIES,
    }
    parts = {"stages": stages.measure_stages, "sweep": races.measure_sweep, "map": races.measure_map}
    total = 3 * len(effort.stage_columns + effort.stage_row_counts) + len(effort.cholesky_columns)
    total += 2 * len(effort.sweep_columns) + 2 * sum(
        len(rows) for kind in races.KINDS for rows in races.map_shapes(effort, kind).values()
    )
    # Solvers are stopped short on purpose, and judged by their error.
    with warnings_held(), progress_bar(True, total=total, unit=" timings") as advance:
        races.compile_solvers()
        limits = stages.limits(effort)
        for name, rows in parts.items():
            report[name] = []
            for row in rows(effort):
                report[name].append(row)
                advance(1)
        # Twice, lest a busy moment set them below what the stages reach.
        report["limits"] = {name: max(rate, limits[name]) for name, rate in stages.limits(effort).items()}
        report.update(traces=races.measure_traces(effort), paths=races.measure_paths())
    return {**report, "elapsed_seconds": time.perf_counter() - start}


def _draw(report: Report, folder: Path) -> None:
    images = {}
    for name, draw in FIGURES.items():
        draw(report).savefig(buffer := io.BytesIO(), format="png")
        images[name] = buffer.getvalue()
    text = page(report, images)
    for name, image in images.items():
        (folder / f"{name}.png").write_bytes(image)
    with replacing(folder / "report.html") as file:
        file.write(text)
