"""ADaM's derived records, such as averages and values carried forward, which are not measurements."""

import numpy as np

from lagmark.arrays import Flags, Ints
from lagmark.cohort.tables import Table
from lagmark.io.cells import MISSING_MARKS, distinct_texts

DERIVED = "derived from others (DTYPE)"


def derived_rows(table: Table, feature: Ints) -> Flags:
    """The rows with a DTYPE. A feature that has no others keeps them, since they repeat nothing."""
    name = table.names.find("DTYPE")
    if name is None:
        return np.zeros(len(table), dtype=bool)
    codes, texts = distinct_texts(table.frame[name])
    derived = np.array([*(text.casefold() not in MISSING_MARKS for text in texts), False])[codes]
    return derived & np.isin(feature, feature[~derived])
