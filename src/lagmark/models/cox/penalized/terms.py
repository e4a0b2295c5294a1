"""Which of a formula's terms are penalised."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from lagmark.cohort import Cohort
from lagmark.cohort.tables import Table
from lagmark.errors import LagmarkError, did_you_mean, first_few
from lagmark.formula.hazard import HazardFormula, Vocabulary, hazard_formula, term_name, written
from lagmark.formula.links import Link
from lagmark.io.cells import CellRules
from lagmark.io.names import as_list
from lagmark.models.cox.inputs import read_inputs, read_table
from lagmark.models.cox.source import IdOption, Source, table_source


@dataclass(frozen=True)
class Request:
    """`formula` is `generic` with every feature named, and `penalised` holds the names of its penalised terms."""

    generic: HazardFormula
    formula: HazardFormula
    penalised: frozenset[str]
    source: Source

    @property
    def fixed_columns(self) -> list[str]:
        """The columns that stand beside `feature` in the formula."""
        return self.generic.columns if self.generic.has_feature else []


def read_request(
    text: str,
    data: Any,
    *,
    id: IdOption,
    features: Sequence[str] | None,
    unpenalized: Sequence[str] | None,
    cause: str | None,
    event_values: Any,
    rules: CellRules,
) -> Request:
    """The terms that hold `feature` are penalised or, if none does, all are; `unpenalized` exempts some."""
    if isinstance(data, Cohort):
        generic = hazard_formula(text, Vocabulary.of(data))
        formula, source = read_inputs(text, data, id=id, features=features, event_values=event_values, rules=rules)
    else:
        generic, table, labels = read_table(text, data, id, rules)
        formula = _for_table(generic, table, features)
        source = table_source(table, labels, formula, id, event_values)
    if cause is None and len(source.causes) > 1:
        raise LagmarkError(f"A penalised fit takes one cause. Name it with cause=: {first_few(source.causes)}.")
    names = list(map(term_name, formula.terms))
    exempt = set(map(term_name, generic.without_feature().terms)) if generic.has_feature else set()
    for name in as_list(unpenalized):
        if name not in names:
            raise LagmarkError(f"unpenalized= names '{name}', which is not a term. {did_you_mean(name, names)}")
        exempt.add(name)
    if exempt.issuperset(names):
        raise LagmarkError("No term is left to penalise. Use lagmark.cox for a fit without a penalty.")
    formula = replace(formula, terms=tuple(dict.fromkeys(formula.terms)))  # A feature may also be an adjuster.
    return Request(generic, formula, frozenset(names) - exempt, source if cause is None else source.for_cause(cause))


def _for_table(formula: HazardFormula, table: Table, features: Sequence[str] | None) -> HazardFormula:
    """On ready-made rows, `feature` stands for plain columns."""
    if formula.has_feature != bool(as_list(features)):
        raise LagmarkError("For a ready-made table, the keyword `feature` and the list in features= go together.")
    if any(isinstance(factor, Link) and not factor.bare for term in formula.terms for factor in term):
        raise LagmarkError("Links such as value() need a Cohort. For a ready-made table, write `feature` alone.")
    named = formula.with_features([table.names.require(name, "features") for name in as_list(features)])
    return replace(named, terms=tuple(tuple(map(written, term)) for term in named.terms))
