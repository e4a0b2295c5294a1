"""From an event column, however it is coded, to numbered causes."""

import difflib
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Ints
from lagmark.errors import LagmarkError, first_few
from lagmark.io.cells import MISSING_MARKS
from lagmark.io.names import as_list, code_key

SINGLE_CAUSE: tuple[str, ...] = ("event",)
_MEANS_CENSORED = re.compile(r"cnsr|censor|(?<![a-z])cens(?![a-z])", re.IGNORECASE)


def event_causes(
    column: pd.Series, event_values: Any = None, ids: pd.Index | None = None
) -> tuple[Ints, tuple[str, ...]]:
    """Each row's cause (0 for censored, then 1 to K) and the causes' names.

    `event_values` is a value or a list for one event, or a dict from the names of competing causes to their values.
    Without it only 0/1 and booleans are taken. `ids`, if given, name the rows in errors.
    """
    codes, found = pd.factorize(column.to_numpy())
    keys = [code_key(value) for value in found]
    blank = [code for code, key in enumerate(keys) if key in MISSING_MARKS]
    if blank or codes.min(initial=0) < 0:
        rows = np.flatnonzero(np.isin(codes, [-1, *blank]))
        places = f"row {first_few(rows + 1)}" if ids is None else f"id {first_few(ids[rows])}"
        raise LagmarkError(f"The event column '{column.name}' is missing for {places}. Fill it in or remove them.")
    if event_values is None:
        _require_plain_coding(str(column.name), keys, found)
        cause_of, causes = {"1": 1}, SINGLE_CAUSE
    else:
        cause_of, causes = _declared_causes(event_values)
        _refuse_misspelt(str(column.name), cause_of, keys, found)
    return np.array([cause_of.get(key, 0) for key in keys], dtype=np.int64)[codes], causes


def _listed(values: Any) -> str:
    return first_few(sorted(map(str, values)), 12)


def _require_plain_coding(name: str, keys: list[str], found: Any) -> None:
    if _MEANS_CENSORED.search(name):
        raise LagmarkError(
            f"The name of the event column '{name}' suggests that it marks censoring; it holds {_listed(found)}. "
            "Say which value is the event: event_values=0 if 1 means censored, as in ADaM."
        )
    if not set(keys) <= {"0", "1"}:
        raise LagmarkError(
            f"The event column '{name}' holds {_listed(found)}, and only 0/1 and booleans are taken as they are. "
            "Say which is the event with event_values=: a value, a list, or a dict of competing causes."
        )


def _declared_causes(event_values: Any) -> tuple[dict[str, int], tuple[str, ...]]:
    groups = event_values if isinstance(event_values, Mapping) else {SINGLE_CAUSE[0]: event_values}
    if not groups or not all(as_list(values) for values in groups.values()):
        raise LagmarkError("event_values= is empty, or has a cause with no value. List the values that mean an event.")
    cause_of: dict[str, int] = {}
    for cause, values in enumerate(groups.values(), start=1):
        for value in as_list(values):
            if cause_of.setdefault(code_key(value), cause) != cause:
                raise LagmarkError(f"event_values= puts {value!r} under two causes. Keep it under one.")
    return cause_of, tuple(map(str, groups))


def _refuse_misspelt(name: str, cause_of: dict[str, int], keys: list[str], found: Any) -> None:
    """A declared value may be absent from a small cohort, but a slip of the pen would censor real events."""
    absent = [key for key in cause_of if key not in keys]
    censoring = [key for key in keys if key not in cause_of]
    misspelt = [
        key for key in absent if not re.search(r"\d", key) and difflib.get_close_matches(key, censoring, cutoff=0.8)
    ]
    if misspelt or (len(absent) == len(cause_of) and len(keys) > 1):
        raise LagmarkError(
            f"event_values= names {first_few(misspelt or absent)}, but the event column '{name}' holds "
            f"{_listed(found)}. Use the values that it holds."
        )
