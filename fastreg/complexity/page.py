"""The report as one HTML page with its figures inside it."""

import base64
from html import escape

from fastreg.complexity.analysis import STAGES, Report

_STYLE = """
body { font: 16px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 1.2rem auto; padding: 0 1rem;
  color: #1c1c1c; background: #fff }
h1 { margin: 0 0 .6rem; font-size: 1.7rem } h2 { margin: 2rem 0 .4rem; font-size: 1.25rem }
.advice { background: #eaf3fa; border-left: 4px solid #0072b2; margin: 0; padding: .6rem 1rem .6rem 2rem }
.advice li:first-child, .conclusion { font-weight: 600 } .method, footer { color: #555; font-size: .9rem }
img { max-width: 100% } .wide { overflow-x: auto } table { border-collapse: collapse; font-size: .9rem }
td, th { padding: .2rem .8rem; text-align: right; border-bottom: 1px solid #ddd; white-space: nowrap }
td:first-child, th:first-child { text-align: left }
"""
_SECTIONS = {
    "crossover": (
        "Time to equal accuracy",
        "N is the number of rows and D of columns. The direct solve (Cholesky) costs O(ND² + D³) once. Descent costs "
        "O(ND) a step, and needs more steps as the columns grow more correlated. Each point is a whole call of fit. "
        "Error is the distance of the predictions from the exact ones, relative to the residual; tight is the default. "
        "The times of L-BFGS and gradient descent include their certificates; SGD runs for a set number of epochs. "
        "A missing point is a solver that ran out of time.",
    ),
    "growth": (
        "Time and memory against the columns",
        "The same fits, at tight accuracy, and for SGD at loose. Exponents are slopes over the last points. "
        "A descent needs more steps as D nears N, so its time grows faster than one step's. A factor of X'X "
        "certifies it while that is cheap, and past some hundreds of columns a search for flat directions does.",
    ),
    "map": (
        "The winner for each shape",
        "Well-conditioned columns have correlation 0.5 with their neighbours. Ill-conditioned ones have condition "
        "number 1,000, which no scaling removes. Sparse rows hold 20 values. Ridge's alpha is a tenth of a column's "
        "sum of squares. Blank cells are too large or, for least squares, have fewer than three rows a column. "
        "Gradient descent is tried only where L-BFGS wins.",
    ),
    "stages": (
        "The cost of each stage",
        "The direct solve forms X'X and X'y in one pass, and then factors X'X. Descent repeats one gradient. "
        "Exponents are slopes on these logarithmic axes, over sizes that outgrow the caches, and rates are at the "
        "largest size. Cholesky is timed on one thread. The limits are the best rates seen on data in cache and in "
        "BLAS's dot product.",
    ),
    "traces": (
        "Error against time",
        "Descent gives a rough answer early. The direct solve gives none until it gives the exact one. "
        "The lines leave out the certificate at the end of a descent.",
    ),
    "paths": (
        "How descent moves",
        "Contours of the squared error for two weights, from the square to the star. A fixed step is stable below "
        "2 over the largest curvature; the first two are 2% and 102% of that.",
    ),
}


def _exponent_table(report: Report) -> str:
    rows = [["Stage", "Against", "Sizes", "Exponent", "95% interval", "Theory", "GFLOP/s", "GB/s"]]
    for key, fit in report["exponent_fits"].items():
        sizes, interval = "{:,} to {:,}".format(*fit["range"]), "{:.2f} to {:.2f}".format(*fit["interval"])
        measured = f"{fit['measured']:.2f}" + ("" if fit["agrees"] else " (off)")
        rows.append(
            [
                STAGES[key[:-2]],
                key[-1],
                sizes,
                measured,
                interval,
                str(fit["theory"]),
                f"{fit['gflops']:.0f}",
                f"{fit['gbytes']:.1f}",
            ]
        )
    rows.append(
        ["This machine's limit", *[""] * 5, f"{report['limits']['gflops']:.0f}", f"{report['limits']['gbytes']:.1f}"]
    )
    lines = (
        "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
        for row, tag in zip(rows, ["th", *["td"] * len(rows)], strict=False)
    )
    return '<div class="wide"><table>' + "".join(f"<tr>{line}</tr>" for line in lines) + "</table></div>"


def page(report: Report, images: dict[str, bytes]) -> str:
    said, machine = report["conclusions"], report["hardware"]
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>fastreg: which solver?</title><style>{_STYLE}</style>",
        "<h1>Which least-squares solver is fastest on this machine?</h1>",
        '<ul class="advice">' + "".join(f"<li>{escape(line)}</li>" for line in said["advice"]) + "</ul>",
    ]
    for name, (title, method) in _SECTIONS.items():
        parts += [
            f'<h2>{title}</h2><p class="conclusion">{escape(said[name])}</p>',
            f'<img alt="{title}" src="data:image/png;base64,{base64.b64encode(images[name]).decode()}">',
            _exponent_table(report) if name == "stages" else "",
            f'<p class="method">{escape(method)}</p>',
        ]
    about = (
        f"{machine['processor']}, {machine['threads']} threads, {machine['vector_bits']}-bit vectors, "
        f"{machine['memory_bytes'] / 2**30:.0f} GiB, "
        f"{machine['system']}. {', '.join(f'{name} {number}' for name, number in report['versions'].items())}. "
        f"The {report['effort']} run took {report['elapsed_seconds']:.0f} s. Each time is the fastest of its repeats, "
        "without compilation; report.json holds them all."
    )
    return "\n".join([*parts, f"<hr><footer>{escape(about)}</footer></html>\n"])
