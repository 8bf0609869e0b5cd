"""Mangled formulas must give a fit or a ValueError, within a second: ``python -m tests.fuzzing SECONDS [seed]``."""

import sys
import time
import warnings

import numpy as np

import fastreg as fr
from tests import formulas

PIECES = [
    *"~|&!+-*/:^(){}[],=.`'\"%\\$@#;<> \n\0µ²", "%in%", "%%", "**", "==", "^99", "^1e308", "1e999", "0", "1",
    "-1", "99999999999999999999", "I(", "C(", "Q(", "c(", "offset(", "poly(", "bs(", "ns(", "scale(", "log(",
    "Treatment(", ", df=", ", knots=", ", degree=", ", raw=", ", ref=", ", lower_bound=", "TRUE", "pi", "'p'", "y",
    "nan", "k", "``", "(" * 70, "-" * 3000, "+a" * 3000, ".^2", ".*.*.", "bs(a, 100)", "poly(a, 100, TRUE)", "c()",
    "1:1e9", "C(a)",
]  # fmt: skip
SHORT = ["y ~ a", "y ~ . ", "y ~ 1 | g", "y ~ a * g | h + k", "y ~ bs(a, 4):g", "y ~ C(g, ref='q') + ns(b, knots=c(2))"]


def mangled(rng):
    text = formulas.formula(rng) if rng.random() < 0.5 else formulas.pick(rng, SHORT)
    for _ in range(formulas.pick(rng, [1, 1, 2, 4])):
        first = rng.integers(len(text) + 1)
        piece = formulas.pick(rng, PIECES) if rng.random() < 0.8 else text[rng.integers(len(text) + 1) :][:30]
        text = text[:first] + piece + text[first + formulas.pick(rng, [0, 0, 1, 2, 6]) :]
    return text


def predictions(text, frame):
    """None if it is refused."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return fr.TableModel(formula=text).fit(frame).predict(frame)
    except ValueError:
        return None


if __name__ == "__main__":
    rng, frame = np.random.default_rng(int(sys.argv[2]) if len(sys.argv) > 2 else 0), formulas.table()[:60]
    for text in "y ~ bs(a) + g | h", "y ~ (. + C(a))^2", "y ~ C(a)":  # so that loading kernels is not timed
        predictions(text, frame)
    end, tried, fitted, faults, slowest = time.monotonic() + float(sys.argv[1]), 0, 0, 0, 0.0
    while time.monotonic() < end:
        text, start = mangled(rng), time.process_time()
        try:
            fitted += predictions(text, frame) is not None
            fault = ""
        except Exception as error:
            fault = repr(error)
        seconds = time.process_time() - start
        tried, slowest = tried + 1, max(slowest, seconds)
        if fault or seconds > 1:
            faults += 1
            print(f"{seconds:.1f} s {fault[:100]} {text[:300]!r}", flush=True)
    print(f"{tried:,} formulas, {fitted:,} fits, {faults} faults; the slowest took {slowest:.2f} s.")
    sys.exit(faults > 0)
