"""The account of what was left out, and why."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Literal

IDS_KEPT = 5


@dataclass(frozen=True)
class Exclusion:
    """A count of things left out for one reason. Only `ids` identifies anyone, so reports can omit it."""

    what: Literal["subjects", "events", "samples", "person-time"]
    count: float
    reason: str
    ids: tuple[str, ...] = ()


def first_ids(ids: Iterable[object]) -> tuple[str, ...]:
    """The first few of these distinct ids, as text."""
    return tuple(str(label) for label in islice(ids, IDS_KEPT))
