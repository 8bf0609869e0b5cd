"""Results as text, HTML, Markdown, LaTeX and frames. Names from the user's data stay text in each."""

import html
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from fastreg.runtime.errors import optional
from fastreg.runtime.pickling import pickled_by_name
from fastreg.runtime.text import format_cell, format_table, shown_rows

_LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{sign: "{" + sign + "}" for sign in "[]*"},  # or they could pass for the options of a line break
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "²": r"\textsuperscript{2}",
}


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_{}\[\]|$~!#])", r"\\\1", html.escape(text, quote=False))


def latex_text(text: str) -> str:
    return "".join(_LATEX.get(sign, sign) for sign in text)


def latex_tabular(sides: str, rows: list[list[str]], rules: Collection[int] = (), note: str = "") -> str:
    """From cells that are LaTeX already, with the titles first. A line goes above each row that `rules` number."""
    head, *body = (" & ".join(row) + r" \\" for row in rows)
    lines = [rf"\begin{{tabular}}{{{sides}}}", r"\hline", head, r"\hline"]
    for k, row in enumerate(body):
        lines += [r"\hline", row] if k and k in rules else [row]
    lines.append(r"\hline")
    if note:
        lines.append(rf"\multicolumn{{{len(sides)}}}{{l}}{{\footnotesize {note}}} \\")
    return "\n".join([*lines, "\\end{tabular}\n"])


def _html(text: str) -> str:
    """A notebook would typeset what stands between two dollar signs in one run of text."""
    return html.escape(text).replace("$", "<span>$</span>")


class Tabular:
    """A result with a ``table``. It prints, shows in a notebook, and converts."""

    def _shown(self) -> "Table":
        return self.table  # type: ignore[attr-defined]

    def _columns(self) -> Mapping[str, Any]:
        """All of it, for a frame."""
        return self.table.by_column()  # type: ignore[attr-defined]

    def _heading(self) -> list[str]:
        return []

    def _footing(self) -> list[str]:
        return []

    def _on_the_left(self, title: str) -> bool:
        """Whether that column holds words, and not figures."""
        return isinstance(self._shown()[0][title], str)

    def _cells(self, every_row: bool) -> tuple[list[str], list[list[str]], list[bool]]:
        """The titles, the rows, and which columns hold text."""
        table = self._shown()
        titles = list(table[0]) if table else []
        shown = range(len(table)) if every_row else shown_rows(len(table))
        rows = [[format_cell(table[i][title]) for title in titles] for i in shown]
        if len(rows) < len(table):
            rows.insert(len(rows) // 2, [f"... {len(table) - len(rows):,} more rows", *[""] * (len(titles) - 1)])
        return list(map(format_cell, titles)), rows, list(map(self._on_the_left, titles))

    def __repr__(self) -> str:
        table = self._shown()
        body = format_table(table.by_column(), list(filter(self._on_the_left, table[0]))) if table else ""
        return "\n".join([*self._heading(), body, *self._footing()])

    def _repr_html_(self) -> str:
        return self._as_html(every_row=False)

    def _as_html(self, every_row: bool) -> str:
        titles, rows, textual = self._cells(every_row)
        sides = ["left" if text else "right" for text in textual]

        def line(tag: str, cells: list[str]) -> str:
            each = zip(sides, cells, strict=True)
            return (
                "<tr>"
                + "".join(f'<{tag} style="text-align:{side}">{_html(cell)}</{tag}>' for side, cell in each)
                + "</tr>"
            )

        above, below = (
            "".join(f'<div style="white-space:pre-wrap">{_html(text)}</div>' for text in lines if text)
            for lines in (self._heading(), self._footing())
        )
        body = "".join(line("td", row) for row in rows)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{above}'
            f"<table><thead>{line('th', titles)}</thead><tbody>{body}</tbody></table>{below}</div>"
        )

    def to_frame(self) -> Any:
        """The table as a pandas frame."""
        return optional("pandas", "tables").DataFrame(self._columns())

    def to_html(self) -> str:
        """The whole table as HTML, with its heading and its notes."""
        return self._as_html(every_row=True)

    def to_markdown(self) -> str:
        """The table as Markdown."""
        titles, rows, textual = self._cells(every_row=True)
        lines = ["| " + " | ".join(map(markdown_text, row)) + " |" for row in (titles, *rows)]
        lines.insert(1, "|" + "|".join(":--" if text else "--:" for text in textual) + "|")
        return "\n".join(lines) + "\n"

    def to_latex(self) -> str:
        """The table as a LaTeX tabular, which needs no package."""
        titles, rows, textual = self._cells(every_row=True)
        sides = "".join("l" if text else "r" for text in textual)
        return latex_tabular(sides, [list(map(latex_text, row)) for row in (titles, *rows)])


@pickled_by_name
class Table(Tabular, list[dict[str, Any]]):
    """Rows with the same keys, which ``pandas.DataFrame`` accepts too."""

    @classmethod
    def of(cls, columns: Mapping[str, Any]) -> "Table":
        values = (each.tolist() if isinstance(each, np.ndarray) else each for each in columns.values())
        return cls(dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True))

    def column(self, key: str) -> np.ndarray:
        return np.array([row[key] for row in self])

    def by_column(self) -> dict[str, list[Any]]:
        return {key: [row[key] for row in self] for key in self[0]} if self else {}

    def _shown(self) -> "Table":
        return self

    def _columns(self) -> Mapping[str, Any]:
        return self.by_column()
