"""Peers in R, which read raw doubles from a folder and time themselves."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np


def run(script: str, arrays: dict[str, Any], *arguments: Any) -> tuple[np.ndarray, float]:
    """The answer and the seconds. R is stopped after BENCH_TIMEOUT seconds, if that is set."""
    if not shutil.which("Rscript"):
        raise ImportError("Rscript is not on PATH")
    with tempfile.TemporaryDirectory() as folder:
        for name, array in arrays.items():
            np.asarray(array, dtype=np.float64).ravel(order="F").tofile(Path(folder, name))
        shutil.copy(Path(__file__).with_name("timed.R"), folder)
        command = ["Rscript", Path(__file__).with_name(script), *map(str, arguments)]
        timeout = float(os.environ.get("BENCH_TIMEOUT", 0)) or None
        subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=timeout)
        out = np.fromfile(Path(folder, "out"))
    return out[1:], out[0]
