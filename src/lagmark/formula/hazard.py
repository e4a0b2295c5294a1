"""The hazard formula, which both estimators share."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from lagmark.cohort import Cohort
from lagmark.errors import LagmarkError, did_you_mean
from lagmark.formula.functions import check_expression
from lagmark.formula.links import LINK_PARAMETERS, Duration, Link, read_link
from lagmark.formula.parser import bind, parse
from lagmark.formula.syntax import (
    BINDING,
    FEATURE,
    SINCE_ENTRY,
    TIME,
    Call,
    Node,
    columns_in,
    label,
    mentions,
    render,
    with_feature,
)
from lagmark.formula.terms import Product, expand, keeps_every_level

_OUTER = (*LINK_PARAMETERS, "strata", "offset", "Surv")

Factor = Link | Node  # A node is a function of subject columns and of `time`.
Term = tuple[Factor, ...]


@dataclass(frozen=True)
class Vocabulary:
    """What a formula needs to know of the data: its columns, which are assays, and how to read a duration."""

    columns: Collection[str]
    is_assay: Callable[[str], bool]
    duration: Duration

    @classmethod
    def of(cls, cohort: Cohort) -> "Vocabulary":
        return cls(cohort.column_names, lambda name: cohort.role(name) == "assay", cohort.duration)


@dataclass(frozen=True)
class HazardFormula:
    """Terms in the order written. `outcome` holds the arguments of Surv(), for a ready-made table."""

    terms: tuple[Term, ...]
    strata: tuple[Node, ...] = ()
    offsets: tuple[Node, ...] = ()
    outcome: tuple[Node, ...] = ()

    @cached_property
    def links(self) -> tuple[Link, ...]:
        return tuple(dict.fromkeys(factor for term in self.terms for factor in term if isinstance(factor, Link)))

    @cached_property
    def text(self) -> str:
        """Text that parses back to this formula."""
        parts = [
            ":".join(render(written(factor), BINDING[":"] * (len(term) > 1)) for factor in term) for term in self.terms
        ]
        parts += [render(Call("strata", self.strata))] if self.strata else []
        parts += [render(Call("offset", (offset,))) for offset in self.offsets]
        return (f"{render(Call('Surv', self.outcome))} ~ " if self.outcome else "") + (" + ".join(parts) or "1")

    @property
    def columns(self) -> list[str]:
        """The data columns that the right-hand side uses."""
        nodes = [factor.marker if isinstance(factor, Link) else factor for term in self.terms for factor in term]
        return list(dict.fromkeys(name for node in (*nodes, *self.strata, *self.offsets) for name in columns_in(node)))

    @property
    def has_feature(self) -> bool:
        return any(map(uses_feature, self.terms))

    @cached_property
    def _term_sets(self) -> set[frozenset[Factor]]:
        return {frozenset(), *map(frozenset, self.terms)}

    def keeps_every_level(self, factor: Factor, term: Term) -> bool:
        return keeps_every_level(factor, term, self._term_sets)

    def without_feature(self) -> "HazardFormula":
        return replace(self, terms=tuple(term for term in self.terms if not uses_feature(term)))

    def with_features(self, names: Sequence[str]) -> "HazardFormula":
        """Repeat each term that holds `feature`, once for each name."""

        def named(factor: Factor, name: str) -> Factor:
            if not isinstance(factor, Link):
                return factor
            return replace(factor, marker=with_feature(factor.marker, name), written=with_feature(factor.written, name))

        groups = [
            [tuple(named(factor, name) for factor in term) for name in names] if uses_feature(term) else [term]
            for term in self.terms
        ]
        return replace(self, terms=tuple(term for group in groups for term in group))

    def with_link_options(self, links: Collection[Link], **options: Any) -> "HazardFormula":
        """Give some links another `lag` or `early` rule."""

        def changed(factor: Factor) -> Factor:
            if not isinstance(factor, Link) or factor not in links:
                return factor
            return replace(factor, written=factor.rewritten(**options), **options)

        return replace(self, terms=tuple(tuple(map(changed, term)) for term in self.terms))

    def check_lags(self, follow_up: float) -> None:
        for link in self.links:
            if link.lag > follow_up:
                raise LagmarkError(
                    f"The lag of {label(link.written)} is longer than all follow-up ({follow_up:g}). "
                    "A number is on the cohort's own time scale; text such as '6mo' carries its unit."
                )


def written(factor: Factor) -> Node:
    return factor.written if isinstance(factor, Link) else factor


def term_name(term: Term) -> str:
    return ":".join(label(written(factor)) for factor in term)


def uses_feature(term: Term) -> bool:
    return any(isinstance(factor, Link) and mentions(factor.marker, FEATURE) for factor in term)


def hazard_formula(text: str, vocabulary: Vocabulary) -> HazardFormula:
    """Parse and check a hazard formula. A bare assay column becomes a `value` link."""
    outcome, right = _split_outcome(parse(text))
    terms: list[Term] = []
    special: dict[str, list[Node]] = {"strata": [], "offset": []}
    for product in expand(right, vocabulary.columns)[0]:
        first = product[0]
        if len(product) == 1 and isinstance(first, Call) and first.function in special:
            special[first.function] += _special_arguments(first, vocabulary)
        else:
            terms.append(_term(product, vocabulary))
    return HazardFormula(tuple(terms), tuple(special["strata"]), tuple(special["offset"]), outcome)


def _split_outcome(node: Node) -> tuple[tuple[Node, ...], Node]:
    if not isinstance(node, Call) or node.function != "~":
        return (), node
    left, right = node.arguments
    if not (isinstance(left, Call) and left.function == "Surv" and len(left.arguments) in (2, 3) and not left.options):
        raise LagmarkError(
            "Left of '~' write Surv(start, stop, event) or Surv(time, event), for a ready-made table. "
            "A cohort knows its outcome, so its formula has no '~'."
        )
    return left.arguments, right


def _special_arguments(call: Call, vocabulary: Vocabulary) -> list[Node]:
    arguments = list(bind(call, ("x",)).values() if call.function == "offset" or call.options else call.arguments)
    if not arguments:
        raise LagmarkError("strata() needs a column.")
    for argument in arguments:
        reads_assays(argument, vocabulary)
    return arguments


def _term(product: Product, vocabulary: Vocabulary) -> Term:
    factors = tuple(_factor(node, vocabulary) for node in product)
    if not any(isinstance(factor, Link) or columns_in(factor) or mentions(factor, SINCE_ENTRY) for factor in factors):
        raise LagmarkError(
            f"'{term_name(factors)}' is the same for everyone at risk, so the baseline hazard already holds it. "
            "`time` is a keyword that serves in products, as in x + x:log(time); "
            "for a column called time, use backticks."
        )
    return factors


def _factor(node: Node, vocabulary: Vocabulary) -> Factor:
    if isinstance(node, Call) and node.function == "strata":
        return Call("C", tuple(bind(node, ("x",)).values()))
    if isinstance(node, Call) and node.function in LINK_PARAMETERS:
        link = read_link(node, vocabulary.duration)
        if not reads_assays(link.marker, vocabulary):
            raise LagmarkError(
                f"{label(node)} needs an assay column of a Cohort, and '{label(link.marker)}' is not one. "
                f"Use it without {link.kind}()."
            )
    elif reads_assays(node, vocabulary):
        link = Link("value", node, node)
    else:
        return node
    if mentions(link.marker, TIME):
        raise LagmarkError(f"{label(node)} mixes a marker with `time`. Write an interaction: value(bili):log(time).")
    return link


def reads_assays(node: Node, vocabulary: Vocabulary) -> bool:
    """Check an expression, and say whether it needs an assay column."""
    check_expression(node, vocabulary.columns, _OUTER)
    for name in columns_in(node):
        if name not in vocabulary.columns:
            raise LagmarkError(f"There is no column '{name}'. {did_you_mean(name, vocabulary.columns)}")
    return any([mentions(node, FEATURE), *map(vocabulary.is_assay, columns_in(node))])
