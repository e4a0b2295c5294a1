"""The account of what was left out, and why."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Ints

Counted = Literal["subjects", "events", "samples", "results", "person-time"]
IDS_KEPT = 5


@dataclass(frozen=True)
class Exclusion:
    """A count of things left out for one reason. Only `ids` identifies anyone, so reports can omit it."""

    what: Counted
    count: float
    reason: str
    ids: tuple[str, ...] = ()


# For each exclusion, all its rows in the user's table and all their ids.
LeftOutRows = dict[Exclusion, tuple[Ints, pd.Index]]


def account(what: Counted, rows: Flags, ids: pd.Index, reason: str) -> LeftOutRows:
    """The account of these rows of a table whose rows have these ids; empty if there is none."""
    if not rows.any():
        return {}
    named = ids[rows].dropna().unique()
    return {Exclusion(what, int(rows.sum()), reason, first_ids(named)): (np.flatnonzero(rows), named)}


def first_ids(ids: Iterable[object]) -> tuple[str, ...]:
    """The first few of these distinct ids, as text."""
    return tuple(str(label) for label in islice(ids, IDS_KEPT))
