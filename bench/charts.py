"""Draw the manual's charts from the race's and the sweep's files: ``python -m bench.charts race.json draws.json``."""

import json
import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

IMAGES = Path(__file__).parent.parent / "docs" / "images"
_TICKS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50)
_LABEL = "the fastest peer's time over fastreg's"


def fastest(rows: dict[str, Any]) -> tuple[str, float]:
    """The fastest accurate peer of one workload, and its ratio."""
    peers = {name: row["seconds"] for name, row in rows.items() if name != "fastreg" and row.get("accurate")}
    name = min(peers, key=peers.__getitem__)
    return name, peers[name] / rows["fastreg"]["seconds"]


def _colours(ratios: np.ndarray) -> np.ndarray:
    return np.where(ratios < 1, "C3", "C0")


def race(results: dict[str, Any]) -> None:
    found = sorted((fastest(rows)[1], name) for name, rows in results.items())
    ratios = np.array([ratio for ratio, _ in found])
    figure, ax = plt.subplots(figsize=(11, 4.4), layout="constrained")
    ax.bar([name for _, name in found], ratios - 1, bottom=1, color=_colours(ratios))
    ax.axhline(1, color="0.3", linewidth=0.8)
    ax.set(yscale="log", ylabel=_LABEL, xmargin=0.01)
    ax.set_yticks(_TICKS[1:], [f"{tick:g}×" for tick in _TICKS[1:]])
    plt.setp(ax.get_xticklabels(), rotation=60, ha="right", rotation_mode="anchor", fontsize=8)
    figure.savefig(IMAGES / "race.png", dpi=100)


def draws(rows: list[dict[str, Any]]) -> None:
    ratios = np.sort(np.clip([row["ratio"] for row in rows], _TICKS[0], _TICKS[-1]))
    figure, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
    ax.bar(np.arange(ratios.size) + 1, ratios - 1, bottom=1, color=_colours(ratios))
    ax.axhline(1, color="0.3", linewidth=0.8)
    ax.set(yscale="log", ylabel=_LABEL, xlabel="draws, from the worst to the best", xmargin=0.01)
    ax.set_yticks(_TICKS, [f"{tick:g}×" for tick in _TICKS])
    figure.savefig(IMAGES / "draws.png", dpi=100)


if __name__ == "__main__":
    for chart, path in zip((race, draws), sys.argv[1:], strict=False):
        chart(json.loads(Path(path).read_text()))
