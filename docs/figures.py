"""Run the code of the manual. As a script, it redraws its figures: ``python docs/figures.py``."""

import contextlib
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt


def run_examples(page: Path) -> Iterator[Any]:
    """Run a page's Python blocks in order, and yield each figure that they draw."""
    names: dict[str, Any] = {}
    plt.close("all")
    for block in re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE):
        exec(compile(block, page.name, "exec"), names)
        yield from map(plt.figure, plt.get_fignums())
        plt.close("all")


if __name__ == "__main__":
    folder = Path(__file__).resolve().parent
    plt.rcParams["figure.figsize"] = 6.4, 3.8
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for page in folder / "tutorial.md", folder / "plots.md", *folder.glob("worked/*.md"):
            for number, figure in enumerate(run_examples(page), 1):
                figure.savefig(folder / "images" / f"{page.stem}-{number}.png", dpi=90)
