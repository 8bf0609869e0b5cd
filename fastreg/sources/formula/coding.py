"""Which indicators each term of a formula gets: the span of R's model matrix, with no column that others make up."""

import itertools
from collections import defaultdict
from dataclasses import replace

from fastreg.sources.formula.terms import Formula, Part

Piece = frozenset[str]  # the products of these factors' indicators, each without its baseline
Coding = dict[str, int]  # for each factor of a block of columns, 1 if its baseline is left out and 0 if it is not

_MOST_PIECES = 50_000  # a term has one for each subset of the factors that keep their baseline


def _name(part: Part) -> str:
    """A column may be both a number and a factor."""
    return ("number " if part.first is None else "factor ") + part.label


def _codings_in_r(terms: list[list[Part]], constant: bool) -> list[Coding]:
    """A factor drops its baseline if the rest of its term lies within an earlier term.

    With no constant, the first factor keeps its baseline, and so stands in for one.
    """
    holders, codings = defaultdict[str, int](int), []  # for each variable, the terms so far that have it, as bits
    for place, term in enumerate(terms):
        names, coding = list(map(_name, term)), {}
        for part, name in zip(term, names, strict=True):
            if part.first is None:
                continue
            within = -1
            for other in names:
                within &= holders[other] if other != name else -1
            coding[name] = int(within != 0)
        codings.append(coding)
        for name in names:
            holders[name] |= 1 << place
    if not constant and (first := next(filter(None, codings), None)):
        first[next(iter(first))] = 0
    return codings


def _joined(pieces: set[Piece], factors: list[str]) -> list[Coding]:
    """Two pieces that differ by one factor join, which gives that factor its baseline back."""
    if not pieces or not factors:
        return [{}] if pieces else []
    *others, last = factors
    without = {piece for piece in pieces if last not in piece}
    within = {piece - {last} for piece in pieces - without}
    return [
        *_joined(without - within, others),
        *(coding | {last: 1} for coding in _joined(within - without, others)),
        *(coding | {last: 0} for coding in _joined(within & without, others)),
    ]


def with_baselines(terms: list[list[Part]], constant: bool) -> list[list[Part]]:
    """Parts whose `first` is not None are factors.

    As R codes it, a term spans a piece for each subset of its factors that keep their baseline. R leaves it to the
    fit to find the pieces that an earlier term has too; here they are left out.
    """
    codings, out = _codings_in_r(terms, constant), []
    if sum(2 ** (len(coding) - sum(coding.values())) for coding in codings) > _MOST_PIECES:
        raise ValueError(f"A formula may cross at most {_MOST_PIECES:,} sets of factors. Use fewer interactions.")
    seen = defaultdict[Piece, set[Piece]](set)  # by the numbers that multiply the pieces
    if constant:
        seen[Piece()].add(Piece())
    for term, coding in zip(terms, codings, strict=True):
        earlier = seen[Piece(_name(part) for part in term if part.first is None)]
        choices = ([(name,)] if first else [(), (name,)] for name, first in coding.items())
        pieces = {Piece(itertools.chain(*chosen)) for chosen in itertools.product(*choices)} - earlier
        earlier |= pieces
        for block in _joined(pieces, list(coding)):
            kept = (part for part in term if part.first is None or _name(part) in block)
            out.append([replace(part, first=block.get(_name(part))) for part in kept])
    return out


def _without_references(terms: list[list[Part]]) -> list[list[Part]]:
    """R would keep every level in ``C(t, ref=3):x``. A named reference that no other term uses is left out."""
    used = [part.node for term in terms for part in term if part.first]

    def coded(part: Part) -> Part:
        return replace(part, first=1) if "baseline" in part.node.options and part.node not in used else part

    return [list(map(coded, term)) if len(term) > 1 else term for term in terms]


def coded_formula(formula: Formula, constant: bool) -> Formula:
    """With its baselines. The endogenous terms and the instruments are each coded as if they followed the others."""
    exogenous, *others = formula.by_role()
    first = with_baselines(exogenous, constant)
    endogenous, instruments = (with_baselines(exogenous + own, constant)[len(first) :] if own else [] for own in others)
    terms = _without_references([*first, *endogenous, *instruments])
    return replace(formula, terms=terms, n_endogenous=len(endogenous), n_instruments=len(instruments))
