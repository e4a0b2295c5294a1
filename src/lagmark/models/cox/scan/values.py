"""A block of features as a link's marker reads them: one value a visit, with replicates combined and transformed."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.cohort import Cohort
from lagmark.cohort.runs import owned
from lagmark.errors import LagmarkError
from lagmark.formula.evaluate import numbers
from lagmark.formula.scopes import sample_scope
from lagmark.formula.syntax import FEATURE, Node, with_feature
from lagmark.models.cox.markers import Markers
from lagmark.models.cox.scan.layout import Layout


def marker_values(
    marker: Node, cohort: Cohort, layout: Layout, names: Sequence[str], values: Floats
) -> tuple[Floats, Ints]:
    """A row a feature, and each visit's place in the rows. A feature whose marker has a fault is all NaN."""
    visits = layout.visit_rows
    if marker == FEATURE and not layout.has_replicates:
        return owned(values), visits
    if layout.has_replicates:
        markers = Markers(cohort.with_features(names, values), {})
        return _each(names, len(visits), lambda name: markers.results(with_feature(marker, name)).values[0])
    # The same values as above, without the tables and copies that would take longer than the fits.
    scope, rows = sample_scope(cohort, visits), dict(zip(names, values, strict=True))
    chosen = slice(None) if len(visits) == values.shape[1] else visits
    scope_of_block = replace(
        scope,
        column=lambda name: rows[name][chosen] if name in rows else scope.column(name),
        require_quantity=lambda name: None if name in rows else scope.require_quantity(name),  # See `fit_block`.
    )
    return _each(names, len(visits), lambda name: numbers(with_feature(marker, name), scope_of_block, {}))


def _each(names: Sequence[str], n_visits: int, read: Callable[[str], Floats]) -> tuple[Floats, Ints]:
    results = np.full((len(names), n_visits), np.nan)
    for out, name in zip(results, names, strict=True):
        with suppress(LagmarkError):  # The single fit will say what is wrong.
            out[:] = read(name)
    return results, np.arange(n_visits)
