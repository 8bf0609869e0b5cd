"""Random formulas, and R's verdict on them: ``python -m tests.formulas 1000 [path of Rscript]``.

Two model matrices agree if they span the same space. Where R's has full rank, they must also have the same columns.
"""

import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import fastreg as fr

IN_R = """
data <- read.csv("table.csv", check.names = FALSE, stringsAsFactors = TRUE)
formulas <- readLines("formulas.txt")
for (k in seq_along(formulas)) try(silent = TRUE, {
    frame <- model.frame(as.formula(formulas[k]), data, na.action = na.fail)
    y <- as.numeric(model.response(frame)) - if (is.null(model.offset(frame))) 0 else model.offset(frame)
    both <- cbind(y, model.matrix(terms(frame), frame))
    if (all(is.finite(both))) writeBin(as.vector(both), paste0(k, ".bin"))
})
"""
NUMBERS, FACTORS = ["a", "b", "c", "`unit price`"], ["g", "h", "flag", "factor(k)"]
ROWS = 400


def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(1, 3, (ROWS, 6)).round(3), columns=["y", "z", "a", "b", "c", "unit price"])
    factors = {"g": rng.choice(list("pqr"), ROWS), "h": rng.choice(list("uv"), ROWS), "k": rng.integers(3, size=ROWS)}
    return frame.assign(**factors, flag=rng.choice(["TRUE", "FALSE"], ROWS))


def pick(rng, options):
    return options[rng.integers(len(options))]


def maybe_bracketed(rng, text):
    return f"({text})" if rng.random() < 0.4 else text


def arithmetic(rng, depth, names=NUMBERS):
    if depth == 0:
        return pick(rng, [*names, *names, "2", "0.5", "3L", "1e-1"])
    left, right = (maybe_bracketed(rng, arithmetic(rng, rng.integers(depth), names)) for _ in range(2))
    return pick(rng, [
        *(f"{left} {sign} {right}" for sign in ("+", "-", "*", "/")),
        f"{left}^{pick(rng, ['2', '-1', '(1/3)', '0.5^2', '-a', '(a - b)'])}",
        f"{left}**2", f"-{left}", f"{left} %% 0.7003", f"{left} %/% 0.7003",
        f"{pick(rng, ['abs', 'sin', 'tanh', 'floor'])}({left})", f"log(abs({left}) + 1, 2)", f"pmax({left}, {right})",
    ])  # fmt: skip


def logical(rng, depth):
    if depth == 0:
        return pick(rng, [
            f"{pick(rng, NUMBERS)} {pick(rng, ['<', '>', '<=', '>='])} {pick(rng, ['2', 'b', '4 - c', '1 + 1'])}",
            "g == 'p'", 'h != "u"', "k == 1", "flag", "g %in% c('p', 'r')", "k %in% 1:2",
        ])  # fmt: skip
    left, right = (maybe_bracketed(rng, logical(rng, rng.integers(depth))) for _ in range(2))
    return pick(rng, [f"{left} & {right}", f"{left} | {right}", f"!{left}"])


def variable(rng):
    return pick(rng, [
        *NUMBERS, *FACTORS, *FACTORS, "log(a)", "poly(b, 2)", "scale(c)",
        f"I(a * ({arithmetic(rng, 3)}))", f"I(c + {arithmetic(rng, 2)})", f"I({logical(rng, 2)})",
        f"({logical(rng, 0)})", f"ifelse({logical(rng, 1)}, a, b^2)",
    ])  # fmt: skip


def terms(rng, depth):
    if depth == 0:
        return variable(rng) if rng.random() < 0.92 else pick(rng, ["0", "1", "-1"])
    left, right = (maybe_bracketed(rng, terms(rng, rng.integers(depth))) for _ in range(2))
    sign = pick(rng, ["+", "+", "+", "+", "-", ":", ":", "*", "*", "/", "%in%", "^", "+ -"])
    return f"({left} + {right})^{rng.integers(2, 4)}" if sign == "^" else f"{left} {sign} {right}"


def formula(rng):
    left = pick(
        rng, ["y", "y", "log(y) - log(z)", "y^2", "-y + z / 2", "I(y > 2)", f"y * ({arithmetic(rng, 2, ['z'])})"]
    )
    right = terms(rng, rng.integers(1, 5))
    extra = pick(rng, ["", "", "", " - 1", " + 0", " + offset(log(c))"])
    return f"{left} ~ {pick(rng, ['', '', '', '', '', '. + ', '. - '])}{right}{extra}"


def model_matrix(text, frame):
    """The response less any offset, and the columns with any intercept."""
    source, rows = fr.TableModel(formula=text)._training(frame)
    constant = np.ones((len(frame), int(source.layout.formula.intercept)))
    return rows.y[:, 0], np.column_stack([constant, rows.design.dense()])


def span(matrix):
    lengths = np.linalg.norm(matrix, axis=0)
    left, values, _ = np.linalg.svd(matrix / np.where(lengths > 0, lengths, 1), full_matrices=False)
    return left[:, values > 1e-10]


def disagreement(text, frame, theirs):
    """None if there is none. `theirs` is None where R refuses."""
    try:
        y, X = model_matrix(text, frame)
    except ValueError as error:
        return None if theirs is None or theirs.shape[1] == 1 else f"refused: {error}"
    if theirs is None:
        return "R refuses it"
    if not np.allclose(y, theirs[:, 0], rtol=1e-10):
        return "another response"
    ours, wanted = span(X), span(theirs[:, 1:])
    for basis, matrix in (ours, theirs[:, 1:]), (wanted, X):
        if (np.linalg.norm(matrix - basis @ (basis.T @ matrix), axis=0) > 1e-7 * np.linalg.norm(matrix, axis=0)).any():
            return f"rank {ours.shape[1]}, and in R {wanted.shape[1]}"
    if wanted.shape[1] == theirs.shape[1] - 1:
        apart = np.abs(X[:, :, None] - theirs[:, None, 1:]).max(axis=0) / np.abs(X).max(axis=0)[:, None]
        if X.shape[1] != wanted.shape[1] or apart.min(axis=1).max() > 1e-9:
            return "the same span, by other columns"
    return None


def compare(count, rscript):
    rng, faults, fitted = np.random.default_rng(0), {}, 0
    texts = [formula(rng) for _ in range(count)]
    with tempfile.TemporaryDirectory() as name, warnings.catch_warnings(action="ignore"):
        folder = Path(name)
        table().to_csv(folder / "table.csv", index=False)
        (folder / "formulas.txt").write_text("\n".join(texts) + "\n")
        (folder / "run.R").write_text(IN_R)
        subprocess.run([rscript, "run.R"], cwd=folder, check=True, stderr=subprocess.DEVNULL)
        frame = pd.read_csv(folder / "table.csv")
        for k, text in enumerate(texts, 1):
            path = folder / f"{k}.bin"
            theirs = np.fromfile(path).reshape(-1, ROWS).T if path.exists() else None
            fitted += theirs is not None
            if fault := disagreement(text, frame, theirs):
                faults[text] = fault
    print(json.dumps(faults, indent=1))
    print(f"{count - len(faults)} of {count} formulas agree with R, which made a matrix for {fitted}.")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(compare(int(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else "Rscript"))
