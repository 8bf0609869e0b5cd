"""Whether one fitted model's terms lie within another's. Models keep no rows, so only their formulas can tell."""

from typing import Any, NamedTuple

from fastreg.models.tables.model import TableModel
from fastreg.runtime.errors import warn
from fastreg.sources.formula.expressions import Node
from fastreg.sources.formula.terms import Part


class _Variable(NamedTuple):
    label: str
    node: Node
    is_factor: bool

    @classmethod
    def of_column(cls, name: str, *, is_factor: bool) -> "_Variable":
        return cls(name, Node("column", name), is_factor)

    @classmethod
    def of_part(cls, part: Part) -> "_Variable":
        return cls(part.label, part.node, part.first is not None)

    @property
    def columns(self) -> list[str]:
        return Part(self.label, self.node).columns

    def spans(self, other: "_Variable") -> bool:
        """Whether the `other` is a combination of this one's columns and a constant."""
        if self.is_factor and self.node.operation in ("column", "C", "i") and not self.node.arguments:
            return other.columns == self.columns
        if self.node.operation in ("poly", "bs", "ns", "scale", "standardize", "center"):
            if self.node.operation == other.node.operation == "poly" and self.node.arguments == other.node.arguments:
                return (self.node.width or 1) >= (other.node.width or 1)
            if self.node.arguments == [other.node] and not other.is_factor:
                return True
        return (self.label, self.is_factor) == (other.label, other.is_factor)


def _terms(model: Any) -> list[list[_Variable]]:
    """Absorbed effects among them. None are known if the columns had no names."""
    if not isinstance(model, TableModel):
        return [[_Variable.of_column(name, is_factor=False)] for name in getattr(model, "feature_names_in_", ())]
    layout = model._fitted_layout()
    if layout.formula:
        terms = [list(map(_Variable.of_part, term)) for term in layout.formula.terms]
    else:
        terms = [[_Variable.of_column(column.name, is_factor=column.coded)] for column in layout.features]
    for key in layout.absorbed:
        levels = [_Variable.of_column(part.name, is_factor=True) for part in key.parts or [key]]
        terms.append(levels)
        terms += [[*levels, _Variable.of_column(slope.name, is_factor=False)] for slope in key.slopes]
    return terms


def _holds(large: list[_Variable], small: list[_Variable]) -> bool:
    """A further factor only splits a term by its levels, where a further number would change it."""
    has_each = all(any(ours.spans(theirs) for ours in large) for theirs in small)
    return has_each and all(ours.is_factor or any(map(ours.spans, small)) for ours in large)


def check_terms(small: Any, large: Any) -> None:
    """Refuse terms that cannot lie within the larger model, and warn of those that are not sure to."""
    known = _terms(large)
    doubtful = [term for term in _terms(small) if not any(_holds(each, term) for each in known)]
    if not (known and doubtful):
        return
    read = {name for term in known for variable in term for name in variable.columns}
    apart = sorted({name for term in doubtful for variable in term for name in variable.columns} - read)
    # Levels may span another column, as a worker's effect does the worker's state.
    absorbs = isinstance(large, TableModel) and large._fitted_layout().absorbed
    both_have_levels = all(any(each.is_factor for term in terms for each in term) for terms in (known, doubtful))
    if apart and not (absorbs or both_have_levels):
        raise ValueError(f"The models are not nested: only the smaller has the column {apart[0]!r}.")
    label = ":".join(variable.label for variable in doubtful[0])
    warn(UserWarning(
        f"Only the smaller model has the term {label!r}. The test holds only if the larger one's terms add up to it, "
        "which anova cannot tell without the rows."
    ))  # fmt: skip
