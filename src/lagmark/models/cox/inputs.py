"""From a user's formula and data to a checked formula and source."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from lagmark.cohort import Cohort, duration
from lagmark.cohort.tables import Table
from lagmark.errors import LagmarkError
from lagmark.formula.features import features_meant
from lagmark.formula.hazard import HazardFormula, Term, Vocabulary, hazard_formula
from lagmark.formula.parser import parse
from lagmark.io import as_frame
from lagmark.io.cells import CellRules
from lagmark.models.cox.source import IdOption, Source, cohort_source, table_source


def read_inputs(
    text: str,
    data: Any,
    *,
    id: IdOption = None,
    features: Sequence[str] | None = None,
    cause: str | None = None,
    event_values: Any = None,
    rules: CellRules = CellRules(),  # noqa: B008 (frozen)
    cluster: Any = None,
) -> tuple[HazardFormula, Source]:
    if isinstance(data, Cohort):
        if event_values is not None or id not in (None, "id", data.columns.id) or rules != CellRules():
            raise LagmarkError(
                "id= and event_values= are for a ready-made table, as are missing= and same_units=. "
                "Give them to Cohort() instead."
            )
        formula, source = _for_cohort(text, data, features), cohort_source(data)
    else:
        formula, table, labels = read_table(text, data, id, rules)
        if features is not None or formula.has_feature:
            raise LagmarkError("The keyword `feature` and features= need a Cohort. For a table, name the columns.")
        source = table_source(table, labels, formula, id, event_values, cluster)
    return formula, source if cause is None else source.for_cause(cause)


def read_table(text: str, data: Any, id: IdOption, rules: CellRules) -> tuple[HazardFormula, Table, pd.Index]:
    """A formula for ready-made rows, their table, and the labels that the rows came with."""
    parse(text)  # Arguments in the wrong order are blamed on the formula, not on a missing file.
    frame = as_frame(data, [id] if id else (), rules)
    table = Table(frame, "the table", rules, id or None)
    rules.require_columns(table.names)
    formula = hazard_formula(text, _vocabulary(table))
    if not formula.outcome:
        raise LagmarkError(
            "A ready-made table needs its outcome in the formula, as in 'Surv(start, stop, event) ~ age'. "
            "For subjects and assays, pass a Cohort."
        )
    return formula, table, frame.index


def read_term(text: str, source: Source) -> Term:
    """One term on the data of a fit."""
    data = source.cohort or source.table
    assert data is not None
    formula = hazard_formula(text, _vocabulary(data))
    if len(formula.terms) != 1 or formula.strata or formula.offsets or formula.outcome or formula.has_feature:
        raise LagmarkError(f"Name one covariate or link, such as age or log(bili), not '{text}'.")
    return formula.terms[0]


def _vocabulary(data: Cohort | Table) -> Vocabulary:
    if isinstance(data, Cohort):
        return Vocabulary.of(data)
    return Vocabulary(data.names, lambda _: False, lambda length: duration(length, None))


def _for_cohort(text: str, cohort: Cohort, features: Sequence[str] | None) -> HazardFormula:
    formula = hazard_formula(text, Vocabulary.of(cohort))
    if formula.outcome:
        raise LagmarkError("A cohort knows its outcome: leave 'Surv(...) ~' out of the formula.")
    return formula.with_features(features_meant(formula, cohort, features))
