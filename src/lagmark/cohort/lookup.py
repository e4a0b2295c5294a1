"""Subjects by the ids that a user types."""

from typing import Any

import pandas as pd

from lagmark.arrays import Ints
from lagmark.cohort.cohort import Cohort
from lagmark.cohort.identifiers import as_ids
from lagmark.errors import LagmarkError, first_few
from lagmark.io.names import as_list


def places_of(cohort: Cohort, ids: Any) -> Ints:
    """Each id's place among the subjects. 7 and "7" are the same id, and "007" is another."""
    wanted = as_ids(pd.Series(as_list(ids), dtype=object)).astype(str)
    places = cohort.ids.astype(str).get_indexer(wanted)
    if (places < 0).any():
        raise LagmarkError(
            f"The fit has no subject with id {first_few(wanted[places < 0])}; its ids are {first_few(cohort.ids)}. "
            "`left_out` lists those that it could not use."
        )
    return places
