"""From an event column, however it is coded, to numbered causes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Ints
from lagmark.cohort.event_words import may_be_meant, names_no_event
from lagmark.cohort.missing_codes import LARGE_CODES
from lagmark.errors import LagmarkError, first_few
from lagmark.io.cells import MISSING_MARKS
from lagmark.io.names import as_list, code_key

SINGLE_CAUSE: tuple[str, ...] = ("event",)
_CENSORED = "censored"  # In a dict of causes, this name lists the values that are no event.
_MISSING_CODES = {"-9", *map(code_key, LARGE_CODES)}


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
        _refuse_doubtful(str(column.name), cause_of, keys, found)
    return np.array([cause_of.get(key, 0) for key in keys], dtype=np.int64)[codes], causes


def censoring_notes(column: pd.Series, cause: Ints, event_values: Any) -> tuple[str, ...]:
    """What `event_values` left as censoring, so that a value that was overlooked shows in every summary."""
    if event_values is None or cause.all():
        return ()
    counts = column[cause == 0].astype(str).str.strip().value_counts().sort_index()
    listed = first_few((f"{value[:40]} ({count:,})" for value, count in counts.items()), 12)
    return (f"These values of '{column.name}' are taken as censoring: {listed}.",)


def _listed(values: Any) -> str:
    return first_few(sorted(map(str, values)), 12)


def _require_plain_coding(name: str, keys: list[str], found: Any) -> None:
    if names_no_event(name):
        raise LagmarkError(
            f"The name of the event column '{name}' suggests that it marks those with no event; it holds "
            f"{_listed(found)}. Say which value is the event: event_values=0 if 1 means alive or censored, as in ADaM, "
            "or event_values=1 if 1 is the event."
        )
    if not set(keys) <= {"0", "1"}:
        raise LagmarkError(
            f"The event column '{name}' holds {_listed(found)}, and only 0/1 and booleans are taken as they are. "
            "Say which is the event with event_values=: a value, a list, or a dict of competing causes."
        )


def _declared_causes(event_values: Any) -> tuple[dict[str, int], tuple[str, ...]]:
    groups = event_values if isinstance(event_values, Mapping) else {SINGLE_CAUSE[0]: event_values}
    causes = [str(name) for name in groups if code_key(name) != _CENSORED]
    if not causes or not all(as_list(values) for values in groups.values()):
        raise LagmarkError("event_values= is empty, or has a cause with no value. List the values that mean an event.")
    cause_of: dict[str, int] = {}
    for name, values in groups.items():
        cause = causes.index(str(name)) + 1 if str(name) in causes else 0
        for value in as_list(values):
            if cause_of.setdefault(code_key(value), cause) != cause:
                raise LagmarkError(f"event_values= puts {value!r} under two causes. Keep it under one.")
    return cause_of, tuple(causes)


def _refuse_doubtful(name: str, cause_of: dict[str, int], keys: list[str], found: Any) -> None:
    """A declared value may be absent from a small cohort, but a slip of the pen would censor real events."""
    events = [key for key, cause in cause_of.items() if cause]
    unlisted = {key: value for key, value in zip(keys, found, strict=True) if key not in cause_of}
    if 0 in cause_of.values():
        if unlisted:
            raise LagmarkError(
                f"The event column '{name}' also holds {_listed(unlisted.values())}. List each under a cause or "
                f"under '{_CENSORED}' in event_values=, or correct it."
            )
        return
    if coded := [value for key, value in unlisted.items() if key in _MISSING_CODES]:
        raise LagmarkError(
            f"The event column '{name}' holds {_listed(coded)}, which looks like a code for a missing value and would "
            f"count as censored. Fill it in or remove those rows. If it is no event, list every such value as a cause "
            f"named '{_CENSORED}': event_values={{'event': [...], '{_CENSORED}': [...]}}."
        )
    near = [(key, event) for key in unlisted for event in events if may_be_meant(key, event)]
    absent = [event for event in events if event not in keys]
    misspelt = [event for _, event in near if event in absent]
    if misspelt or (absent == events and len(keys) > 1):
        raise LagmarkError(
            f"event_values= names {first_few(misspelt or absent)}, but the event column '{name}' holds "
            f"{_listed(found)}. Use the values that it holds."
        )
    if near:
        pairs = first_few(f"{unlisted[key]!r} beside {event!r}" for key, event in near)
        raise LagmarkError(
            f"The event column '{name}' holds {pairs}, which would count as censored. Correct it, or add it to "
            f"event_values=. If it is no event, list every such value as a cause named '{_CENSORED}': "
            f"event_values={{'event': [...], '{_CENSORED}': [...]}}."
        )
