"""The tree that a formula parses to. It is data: nothing in it is ever run as code."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

NAME_PATTERN = r"[^\W\d][\w.]*"
KEYWORDS = ("time", "since_entry", "id", "feature")
TRUTH = {"True": 1.0, "TRUE": 1.0, "False": 0.0, "FALSE": 0.0}
# How tightly each infix operator binds. A leading minus binds between ":" and "^".
BINDING = {"~": 1, "|": 2, "||": 2, "+": 4, "-": 4, "*": 5, "/": 5, ":": 6, "^": 8}
BINDING |= dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), 3)
NEGATION = 7


@dataclass(frozen=True)
class Literal:
    value: float | str


@dataclass(frozen=True)
class Column:
    name: str


@dataclass(frozen=True)
class Keyword:
    """`time`, `since_entry`, `id` or `feature`. In backticks the same words are columns."""

    name: str


@dataclass(frozen=True)
class Call:
    """A function, an operator, or "[]" for a list."""

    function: str
    arguments: tuple["Node", ...]
    options: tuple[tuple[str, "Node"], ...] = ()


Node = Literal | Column | Keyword | Call
TIME, SINCE_ENTRY, ID, FEATURE = (Keyword(name) for name in KEYWORDS)
ENTRY = Keyword("time - since_entry")  # That difference, once it is recognised as fixed for a subject


def walk(node: Node) -> Iterator[Node]:
    yield node
    if isinstance(node, Call):
        for child in (*node.arguments, *(value for _, value in node.options)):
            yield from walk(child)


def columns_in(node: Node) -> list[str]:
    return list(dict.fromkeys(part.name for part in walk(node) if isinstance(part, Column)))


def mentions(node: Node, part: Node) -> bool:
    return part in walk(node)


def changes_with_time(node: Node) -> bool:
    return any(part in (TIME, SINCE_ENTRY) for part in walk(with_entry(node)))


def with_entry(node: Node) -> Node:
    return rewrite(node, lambda part: ENTRY if part == Call("-", (TIME, SINCE_ENTRY)) else part)


def rewrite(node: Node, replace: Callable[[Node], Node]) -> Node:
    """Apply `replace` to every node, leaves first."""
    if isinstance(node, Call):
        arguments = tuple(rewrite(argument, replace) for argument in node.arguments)
        node = Call(node.function, arguments, tuple((name, rewrite(value, replace)) for name, value in node.options))
    return replace(node)


def with_feature(node: Node, name: str) -> Node:
    return rewrite(node, lambda part: Column(name) if part == FEATURE else part)


def label(node: Node) -> str:
    """The name of a node in a table: a bare column goes without backticks."""
    return node.name if isinstance(node, Column) else render(node)


def render(node: Node, within: int = 0) -> str:
    """Text that parses back to the node. `within` is the binding of the operator around it."""
    if isinstance(node, Literal):
        return _render_literal(node.value, within)
    if isinstance(node, Keyword):
        return node.name
    if isinstance(node, Column):
        plain = re.fullmatch(NAME_PATTERN, node.name) and node.name not in (*KEYWORDS, *TRUTH)
        return node.name if plain else _quoted(node.name, "`")
    if node.function in BINDING:
        return _render_operator(node, within)
    inside = ", ".join([*map(render, node.arguments), *(f"{name}={render(value)}" for name, value in node.options)])
    return f"[{inside}]" if node.function == "[]" else f"{node.function}({inside})"


def _quoted(text: str, mark: str) -> str:
    return mark + text.replace(mark, 2 * mark) + mark


def _render_literal(value: float | str, within: int) -> str:
    if isinstance(value, str):
        return _quoted(value, "'")
    text = repr(float(value)).removesuffix(".0")
    return f"({text})" if value < 0 and within > NEGATION else text


def _render_operator(node: Call, within: int) -> str:
    if len(node.arguments) == 1:
        binding, text = NEGATION, "-" + render(node.arguments[0], NEGATION)
    else:
        binding, (left, right) = BINDING[node.function], node.arguments
        symbol = node.function if node.function in ":^" else f" {node.function} "
        text = render(left, binding + (node.function == "^")) + symbol + render(right, binding + 1)
    return f"({text})" if binding < within else text
