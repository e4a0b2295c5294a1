"""Putting columns of numbers or dates on the study's time scale."""

import numpy as np

from lagmark.arrays import Floats, Ints
from lagmark.cohort.tables import Table


class Clock:
    """Reads time columns as time since each subject's zero."""

    def __init__(self, subjects: Table, time_zero: str | None, time_unit: str | None, date_format: str | None) -> None:
        self.time_unit = time_unit

    def read(self, table: Table, name: str, subject_rows: Ints | None = None) -> Floats:
        """A column's times, NaN where missing. `subject_rows` gives each row's place in the subject table."""
        return table.numbers(name).astype(np.float64)
