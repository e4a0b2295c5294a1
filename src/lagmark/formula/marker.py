"""A marker's mixed model, written as in lme4: `log(bili) ~ time + trt + (time | id)`."""

from collections.abc import Iterator
from dataclasses import dataclass

from lagmark.errors import LagmarkError
from lagmark.formula.hazard import Vocabulary, reads_assays
from lagmark.formula.parser import parse
from lagmark.formula.syntax import ID, TIME, Call, Column, Node, columns_in, mentions, render
from lagmark.formula.terms import Product, expand


@dataclass(frozen=True)
class RandomGroup:
    """Random effects written in one pair of brackets; `||` makes them uncorrelated."""

    terms: tuple[Product, ...]
    correlated: bool


@dataclass(frozen=True)
class MarkerFormula:
    """The empty product is the intercept."""

    text: str
    response: Node
    fixed: tuple[Product, ...]
    random: tuple[RandomGroup, ...]

    @property
    def predictors(self) -> list[str]:
        terms = [*self.fixed, *(term for group in self.random for term in group.terms)]
        return list(dict.fromkeys(name for term in terms for factor in term for name in columns_in(factor)))


def marker_formula(text: str, vocabulary: Vocabulary, id_column: str) -> MarkerFormula:
    node = parse(text)
    if not isinstance(node, Call) or node.function != "~":
        raise LagmarkError(f"A marker formula reads 'log(bili) ~ time + (time | id)'; got {text!r}.")
    response, right = node.arguments
    if not reads_assays(response, vocabulary) or mentions(response, TIME):
        raise LagmarkError(f"Left of '~' in {text!r} must stand an assay column or a transform of one.")
    fixed: list[Product] = []
    groups = []
    for term in _terms(right, vocabulary):
        if len(term) == 1 and isinstance(term[0], Call) and term[0].function in ("|", "||"):
            groups.append(_random_group(term[0], vocabulary, id_column))
        else:
            for factor in term:
                reads_assays(factor, vocabulary)
            fixed.append(term)
    if not groups:
        raise LagmarkError(f"{text!r} has no random effects. Add (1 | id) or (time | id).")
    return MarkerFormula(render(node), response, tuple(fixed), tuple(groups))


def _terms(node: Node, vocabulary: Vocabulary) -> Iterator[Product]:
    products, intercept = expand(node, vocabulary.columns)
    if intercept:
        yield ()
    yield from products


def _random_group(call: Call, vocabulary: Vocabulary, id_column: str) -> RandomGroup:
    effects, grouping = call.arguments
    if grouping not in (ID, Column(id_column)):
        raise LagmarkError(f"Random effects are by subject: write ({render(effects)} {call.function} id).")
    terms = tuple(_terms(effects, vocabulary))
    if not terms or any(reads_assays(factor, vocabulary) for term in terms for factor in term):
        raise LagmarkError(f"The random effects in ({render(call)}) must be functions of `time` and subject columns.")
    return RandomGroup(terms, call.function == "|")
