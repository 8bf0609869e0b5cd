"""The record of an iterative fit, and its progress lines."""

import sys
import time

import numpy as np

_COLUMNS = ("objective", "gradient_norm", "step", "time")
_REPORT_SECONDS = 0.5  # between the lines that verbose=True prints, so that they can be read


class History:
    """Objectives are multiplied by `scale`, the model's own, and by `unit`, which a solver may set."""

    def __init__(self, solver: str, verbose: bool, scale: float = 1.0) -> None:
        self.solver, self.verbose, self.scale, self.unit = solver, verbose, scale, 1.0
        self.rows: list[tuple[float, float, float, float]] = []
        self._start, self._reported = time.perf_counter(), -np.inf

    def add(self, objective: float, gradient_norm: float, step: float) -> None:
        elapsed, objective = time.perf_counter() - self._start, objective * self.scale * self.unit
        if self.verbose and elapsed - self._reported >= _REPORT_SECONDS:
            self._reported = elapsed
            print(
                f"{self.solver}: iteration {len(self.rows)}, objective {objective:.9g}, "
                f"gradient {gradient_norm:.2e}, {elapsed:.1f} s",
                file=sys.stderr,
            )
        self.rows.append((objective, gradient_norm, step, elapsed))

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: np.array([row[k] for row in self.rows], np.float64) for k, name in enumerate(_COLUMNS)}
