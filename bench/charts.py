"""Draw the manual's charts from the files that the race and the draws write."""

import json
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

IMAGES = Path(__file__).parent.parent / "docs" / "images"
_TICKS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50)
_LABEL = "the fastest peer's time over fastreg's"


def _colours(ratios: np.ndarray) -> np.ndarray:
    return np.where(ratios < 1, "C3", "C0")


def _shown_ratio(result: dict[str, Any]) -> tuple[float, str]:
    """With its label. Where no peer was ever accurate enough, the time that they took gives a lower bound."""
    ratio, sign = result["ratio"], ""
    if not result["peer"]:
        peers = [row["seconds"] for name, row in result["contenders"].items() if name != "fastreg" and "seconds" in row]
        ratio, sign = min(peers) // result["seconds"], "over "
    return ratio, f"{sign}{ratio:.{2 if ratio < 2 else 1 if ratio < 10 else 0}f}×"


def _race(results: list[dict[str, Any]]) -> None:
    """A bar for each workload, under a heading for each kind of model, in two columns."""
    results = [result for result in results if result["kind"] != "Streaming"]  # which has no optimum to be equal at
    kinds: dict[str, list[dict[str, Any]]] = {}
    for result in results:
        kinds.setdefault(result["kind"], []).append(result)
    figure, axes = plt.subplots(1, 2, figsize=(12, 0.115 * (len(results) + len(kinds)) + 0.9), layout="constrained")
    lines, placed = [0, 0], 0
    for kind, members in kinds.items():
        side = int(placed + len(members) / 2 > len(results) / 2)
        ax, place = axes[side], axes[side].get_yaxis_transform()
        ax.text(-0.01, lines[side], kind, transform=place, ha="right", va="center", weight="bold", size=9)
        for line, result in enumerate(members, lines[side] + 1):
            ratio, label = _shown_ratio(result)
            ax.barh(line, ratio - 1, left=1, height=0.7, color=_colours(np.array(ratio)).item())
            ax.text(-0.01, line, result["title"], transform=place, ha="right", va="center", size=8)
            ax.text(1.05 * max(ratio, 1), line, label, va="center", size=8)
        lines[side] += len(members) + 1
        placed += len(members)
    ratios = [_shown_ratio(result)[0] for result in results]
    for ax in axes:
        ax.axvline(1, color="0.3", linewidth=0.8)
        ax.set(xscale="log", xlabel=_LABEL, yticks=[], ylim=(max(lines), -1))
        ax.set_xticks(_TICKS, [f"{tick:g}×" for tick in _TICKS])
        ax.set_xlim(min(0.5, 0.9 * min(ratios)), 2 * max(ratios))
    figure.savefig(IMAGES / "race.png", dpi=100)


def _draws(rows: list[dict[str, Any]]) -> None:
    ratios = np.sort(np.clip([row["ratio"] for row in rows], _TICKS[0], _TICKS[-1]))
    figure, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
    ax.bar(np.arange(ratios.size) + 1, ratios - 1, bottom=1, color=_colours(ratios))
    ax.axhline(1, color="0.3", linewidth=0.8)
    ax.set(yscale="log", ylabel=_LABEL, xlabel="draws, from the worst to the best", xmargin=0.01)
    ax.set_yticks(_TICKS, [f"{tick:g}×" for tick in _TICKS])
    figure.savefig(IMAGES / "draws.png", dpi=100)


def draw(name: str, path: Path) -> None:
    {"race": _race, "draws": _draws}[name](json.loads(path.read_text()))
