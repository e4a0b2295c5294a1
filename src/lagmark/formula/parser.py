"""Formula text to a syntax tree, by precedence climbing."""

import functools
import re
from typing import NamedTuple, NoReturn

from lagmark.errors import LagmarkError, did_you_mean
from lagmark.formula.syntax import (
    BINDING,
    KEYWORDS,
    NAME_PATTERN,
    NEGATION,
    TRUTH,
    Call,
    Column,
    Keyword,
    Literal,
    Node,
)

MAX_CHARACTERS = 200_000
MAX_DEPTH = 50

_TOKEN = re.compile(
    rf"""\s*(?:(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)|(?P<name>{NAME_PATTERN})
    |(?P<column>`(?:[^`]|``)+`)|(?P<text>'(?:[^']|'')*'|"(?:[^"]|"")*")
    |(?P<symbol>\*\*|\|\||[<>=!]=|[-+*/:^~|<>=(),\[\]])|(?P<end>$)|(?P<stray>.))""",
    re.VERBOSE,
)


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


def parse(text: str) -> Node:
    if not isinstance(text, str):
        raise LagmarkError(f"A formula is text, such as 'log(bili) + age'; got {type(text).__name__}.")
    if len(text) > MAX_CHARACTERS:
        raise LagmarkError(f"The formula has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}.")
    return _parse_once(text)


@functools.lru_cache(maxsize=256)
def _parse_once(text: str) -> Node:
    parser = _Parser(text)
    node = parser.expression(0, 0)
    if parser.next.kind != "end":
        parser.fail("an operator")
    return node


def with_backticks(text: str, name: str) -> str:
    """The text with each bare `name` marked as a column."""
    return _TOKEN.sub(lambda token: token[0].replace(name, f"`{name}`") if token["name"] == name else token[0], text)


def bind(call: Call, names: tuple[str, ...]) -> dict[str, Node]:
    """Match a call's arguments, by position or by name, to its parameters. The first is required."""
    if len(call.arguments) > len(names):
        raise LagmarkError(f"{call.function}() takes at most {len(names)} argument(s): {', '.join(names)}.")
    bound = dict(zip(names, call.arguments, strict=False))
    for name, value in call.options:
        if name not in names:
            raise LagmarkError(f"{call.function}() has no option '{name}'. {did_you_mean(name, names[1:])}")
        if name in bound:
            raise LagmarkError(f"{call.function}() is given '{name}' twice.")
        bound[name] = value
    if names[0] not in bound:
        raise LagmarkError(f"{call.function}() needs a column to work on.")
    return {name: value for name, value in bound.items() if name in (names[0], "y") or value != Column("None")}


def literal(node: Node, what: str) -> float | str:
    if not isinstance(node, Literal):
        raise LagmarkError(f"{what} must be a number or text in quotes.")
    return node.value


def whole_number(node: Node, what: str, least: int, most: int) -> int:
    value = literal(node, what)
    if isinstance(value, str) or value % 1 or not least <= value <= most:
        raise LagmarkError(f"{what} must be a whole number from {least} to {most}; got {value!r}.")
    return int(value)


def number_list(node: Node, what: str) -> list[float]:
    items = node.arguments if isinstance(node, Call) and node.function in ("[]", "c") else (node,)
    numbers = [item.value for item in items if isinstance(item, Literal) and not isinstance(item.value, str)]
    if not numbers or len(numbers) < len(items) or sorted(set(numbers)) != numbers:
        raise LagmarkError(f"{what} must be increasing numbers, such as [1, 2.5, 4].")
    return numbers


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = [_Token(str(m.lastgroup), m[str(m.lastgroup)], m.end()) for m in _TOKEN.finditer(text)]
        self.index = 0

    @property
    def next(self) -> _Token:
        return self.tokens[self.index]

    def fail(self, expected: str) -> NoReturn:
        found = "its end" if self.next.kind == "end" else f"'{self.next.text}'"
        raise LagmarkError(
            f"The formula cannot be read at {found}, where {expected} should be: "
            f"{self.text[: self.next.position][-60:]!r}. A column name with spaces or symbols goes in backticks."
        )

    def take(self, symbol: str) -> bool:
        found = self.next.kind == "symbol" and self.next.text == symbol
        self.index += found
        return found

    def expression(self, weakest: int, depth: int) -> Node:
        node = self.operand(depth)
        while self.next.kind == "symbol":
            symbol = self.next.text.replace("**", "^")
            if BINDING.get(symbol, 0) <= weakest:
                break
            if symbol == "+":
                node = self.sum(node, depth + 1)
            else:
                self.index += 1
                node = Call(symbol, (node, self.expression(BINDING[symbol] - (symbol == "^"), depth + 1)))
            depth += 1
        return node

    def sum(self, first: Node, depth: int) -> Node:
        """A run of additions becomes a balanced tree, so that a long panel of terms is not a deep one."""
        parts = [first]
        while self.take("+"):
            parts.append(self.expression(BINDING["+"], depth))
        return _balanced_sum(parts)

    def operand(self, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise LagmarkError(f"The formula is nested more than {MAX_DEPTH} levels deep.")
        if self.take("-"):
            inner = self.expression(NEGATION, depth + 1)
            negatable = isinstance(inner, Literal) and not isinstance(inner.value, str)
            return Literal(-float(inner.value)) if isinstance(inner, Literal) and negatable else Call("-", (inner,))
        if self.take("("):
            node = self.expression(0, depth + 1)
            if not self.take(")"):
                self.fail("')'")
            return node
        if self.take("["):
            return self.call("[]", "]", depth + 1)
        return self.atom(depth)

    def atom(self, depth: int) -> Node:
        kind, text, _ = self.next
        if kind not in ("number", "name", "column", "text"):
            self.fail("a column, a number or a function")
        self.index += 1
        if kind == "number":
            return Literal(float(text))
        if kind != "name":
            unquoted = text[1:-1].replace(2 * text[0], text[0])
            return Column(unquoted) if kind == "column" else Literal(unquoted)
        if self.take("("):
            return self.call(text, ")", depth + 1)
        if text in TRUTH:
            return Literal(TRUTH[text])
        return Keyword(text) if text in KEYWORDS else Column(text)

    def bare_duration(self) -> Literal | None:
        """An option such as lag=6mo, whose quotes a shell has taken."""
        pair = self.tokens[self.index : self.index + 2]
        if [token.kind for token in pair] != ["number", "name"]:
            return None
        self.index += 2
        return Literal(pair[0].text + pair[1].text)

    def call(self, function: str, closer: str, depth: int) -> Call:
        arguments: list[Node] = []
        options: list[tuple[str, Node]] = []
        while not self.take(closer):
            if (arguments or options) and not self.take(","):
                self.fail(f"',' or '{closer}'")
            if self.next.kind == "name" and self.tokens[self.index + 1][:2] == ("symbol", "="):
                name = self.next.text
                self.index += 2
                options.append((name, self.bare_duration() or self.expression(0, depth)))
            else:
                arguments.append(self.expression(0, depth))
        return Call(function, tuple(arguments), tuple(options))


def _balanced_sum(parts: list[Node]) -> Node:
    if len(parts) <= 8:
        return functools.reduce(lambda left, right: Call("+", (left, right)), parts)
    middle = len(parts) // 2
    return Call("+", (_balanced_sum(parts[:middle]), _balanced_sum(parts[middle:])))
