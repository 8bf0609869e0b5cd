"""Run the code of the manual. As a script, it redraws the tutorial's figures: ``python docs/figures.py``."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt


def run_examples(page: Path) -> Iterator[Any]:
    """Run a page's Python blocks in order, and yield each figure that they draw."""
    names: dict[str, Any] = {}
    for block in re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE):
        exec(compile(block, page.name, "exec"), names)
        yield from map(plt.figure, plt.get_fignums())
        plt.close("all")


if __name__ == "__main__":
    folder = Path(__file__).parent
    plt.rcParams["figure.figsize"] = 6.4, 3.8
    for number, figure in enumerate(run_examples(folder / "tutorial.md"), 1):
        figure.savefig(folder / "images" / f"tutorial-{number}.png", dpi=90)
