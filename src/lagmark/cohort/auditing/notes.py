"""The audit's serious findings, as notes beside a fit's estimates."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lagmark.cohort.auditing.cohorts import audit_model
from lagmark.cohort.auditing.findings import Source
from lagmark.cohort.auditing.values import implausible_values, numeric_columns
from lagmark.cohort.cohort import Cohort
from lagmark.cohort.tables import Table


def audit_notes(
    data: Cohort | Table | None, columns: Sequence[str], carries_values: bool = False, has_panel: bool = False
) -> tuple[str, ...]:
    """The errors and warnings about the columns that a model uses, its risk sets and the timing of its samples.

    A model that `carries_values` forward is also told of stale ones. One that `has_panel` reads unnamed markers.
    """
    if data is None:
        return ()
    if isinstance(data, Cohort):
        names = dict.fromkeys(map(data.spelling, columns))
        roles = vars(data.columns).values()
        quantities = [name for name in names if name not in roles and data.labels(name).dtype.kind in "iuf"]
        findings = audit_model(data, quantities, carries_values, has_panel)
    else:
        used = pd.DataFrame({name: data.labels(name) for name in map(data.names.require, columns)})
        rows = Source("intervals", np.arange(len(data)), data.frame.index)
        findings = implausible_values(numeric_columns(used), {}, rows)
    serious = (finding for finding in findings if finding.severity != "note")
    return tuple(f"The audit finds {each.check} ({each.count:,}). {each.message}" for each in serious)
