"""R's grammar, from the text of a formula to a tree. Terms and arithmetic share it, as they do in R.

Some spellings of Python's are read too: ``**``, ``//``, ``%``, ``~x``, ``[1, 2]``, and braces for ``I()``.
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple, NoReturn

MOST_CHARACTERS = 200_000  # the longest formula, which is read in a fraction of a second
MOST_DEPTH = 60  # the deepest nesting of brackets and operators, so that no walk of a tree overflows the stack

# From the loosest to the tightest, as in R's ?Syntax. A comparison takes no second one, and ^ groups from the right.
_LEVELS = ["~", "| ||", "& &&", "not", "< <= > >= == !=", "+ -", "* / // %", "%% %/% %in%", ":", "sign", "^ **"]
_BINDING = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
_PREFIXES = {"!": _BINDING.pop("not"), **dict.fromkeys("+-~", _BINDING.pop("sign"))}
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_LETTER = r"(?:[\w.]|[^\s\x00-\x7f])"
_TOKEN = re.compile(
    rf"""\s*(?:
        (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)L?(?!{_LETTER})
      | (?P<name>{_LETTER}+)
      | `(?P<quoted>[^`]*)`
      | (?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
      | (?P<sign>%in%|%/%|%%|\*\*|//|\|\||&&|[<>=!]=|\S)
    )""",
    re.VERBOSE,
)


class Syntax(NamedTuple):
    """A "name", a "quoted" name, a "number" or a "text" of that `value`; or, with `parts`, one of these.

    An "operator" with one or two operands; a "call" of the function `value`; a "keyword" argument; the "brackets"
    that `value` opens; or the name `value` with "slopes" in square brackets after it.
    """

    kind: str
    value: Any
    parts: tuple[Syntax, ...] = ()
    depth: int = 0

    def is_operator(self, *signs: str) -> bool:
        """Whether it is one of these, with two operands."""
        return self.kind == "operator" and len(self.parts) == 2 and self.value in signs

    def operands(self, sign: str) -> list[Syntax]:
        """Those of a chain such as a + b + c, which may be too long for recursion."""
        tree, found = self, []
        while tree.is_operator(sign):
            tree, last = tree.parts
            found.append(last)
        return [tree, *reversed(found)]

    def __str__(self) -> str:
        """With even spacing, as the name of a term."""
        if self.depth > MOST_DEPTH:
            return "…"
        inside = ", ".join(map(str, self.parts))
        match self.kind:
            case "operator" if len(self.parts) == 2:
                return f"{self.parts[0]} {self.value} {self.parts[1]}"
            case "operator":
                return self.value + inside
            case "call":
                return f"{self.value}({inside})"
            case "slopes":
                return f"{self.value}[{inside}]"
            case "keyword":
                return f"{self.value}={inside}"
            case "brackets":
                return self.value + inside + _CLOSING[self.value]
            case "number" | "text":
                return repr(self.value)
        return self.value


def _branch(kind: str, value: str, *parts: Syntax) -> Syntax:
    return Syntax(kind, value, parts, 1 + max((part.depth for part in parts), default=0))


class _Parser:
    """Precedence climbing."""

    def __init__(self, text: str) -> None:
        self.text, self.tokens = text, list(_TOKEN.finditer(text.rstrip()))
        self.place = self.nesting = 0

    def sign(self, ahead: int = 0) -> str | None:
        place = self.place + ahead
        return self.tokens[place]["sign"] if place < len(self.tokens) else None

    def fail(self, expected: str) -> NoReturn:
        found = "it ends"
        if self.place < len(self.tokens):
            token = self.tokens[self.place]
            found = f"it has {token[0].strip()[:40]!r} at character {token.end() - len(token[0].strip()) + 1}"
        raise ValueError(
            f"The formula {self.text[:200]!r} cannot be read: {found}, where {expected} should come. "
            "A name with spaces or signs goes between backticks."
        )

    def expression(self, loosest: int = 0) -> Syntax:
        self.nesting += 1
        if self.nesting > MOST_DEPTH:
            raise ValueError(f"A formula's brackets and operators may be nested at most {MOST_DEPTH} deep.")
        tree = self.operand()
        while (sign := self.sign()) is not None and (level := _BINDING.get(sign, -1)) >= loosest:
            self.place += 1
            tree = _branch("operator", sign, tree, self.expression(level if level == _BINDING["^"] else level + 1))
            if level == _BINDING["<"] == _BINDING.get(self.sign() or ""):
                self.fail("& or |, and not a second comparison,")
        self.nesting -= 1
        return tree

    def operand(self) -> Syntax:
        sign = self.sign()
        if self.place == len(self.tokens) or not (sign is None or sign in _PREFIXES or sign in _CLOSING):
            self.fail("a name, a number or a bracket")
        token = self.tokens[self.place]
        self.place += 1
        if sign in _PREFIXES:
            return _branch("operator", sign, self.expression(_PREFIXES[sign]))
        if sign is not None:
            return _branch("brackets", sign, *self.arguments(_CLOSING[sign]))
        if (digits := token["number"]) is not None:
            return Syntax("number", int(digits) if digits.isdecimal() and len(digits) < 16 else float(digits))
        if token["text"] is not None:
            return Syntax("text", re.sub(r"""\\([\\'"])""", r"\1", token["text"][1:-1]))
        if self.sign() == "[":
            self.place += 1
            return _branch("slopes", token["name"] or token["quoted"], *self.arguments("]"))
        if token["quoted"] is not None:
            return Syntax("quoted", token["quoted"])
        if self.sign() != "(":
            return Syntax("name", token["name"])
        self.place += 1
        return _branch("call", token["name"], *self.arguments(")"))

    def arguments(self, closing: str) -> list[Syntax]:
        found = []
        while self.sign() != closing:
            if self.sign(1) == "=" and (keyword := self.tokens[self.place]["name"]):
                self.place += 2
                found.append(_branch("keyword", keyword, self.expression()))
            else:
                found.append(self.expression())
            if self.sign() == ",":
                self.place += 1
            elif self.sign() != closing:
                self.fail(f"an operator or {closing!r}")
        self.place += 1
        return found


def parse(text: str) -> Syntax:
    if len(text) > MOST_CHARACTERS:
        raise ValueError(f"A formula may have at most {MOST_CHARACTERS:,} characters. A dot stands for many columns.")
    parser = _Parser(text)
    tree = parser.expression()
    if parser.place < len(parser.tokens):
        parser.fail("an operator")
    return tree
