"""Ids and sample keys: one type for each column, and joins that never confuse 007 with 7."""

import numpy as np
import pandas as pd

from lagmark.arrays import Ints
from lagmark.errors import LagmarkError, first_few
from lagmark.io.names import folded


def as_ids(column: pd.Series | pd.Index) -> pd.Index:
    """A column of ids as integers if it holds whole numbers, and otherwise as text; a missing id is None."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "i":
        return pd.Index(column.to_numpy(dtype=np.int64), copy=False)
    codes, distinct = pd.factorize(column)
    labels = [value.strip() if isinstance(value, str) else _label(value) for value in distinct.tolist()]
    if codes.min(initial=0) >= 0 and all(isinstance(label, int) for label in labels):
        return pd.Index(np.array(labels, dtype=np.int64)[codes])
    return pd.Index(np.array([*(str(label) or None for label in labels), None], dtype=object)[codes], dtype=object)


def _label(value: object) -> int | str:
    # SAS, Stata and any column that once had a gap hold whole numbers as floats.
    if isinstance(value, int | float | np.number) and float(value).is_integer() and abs(float(value)) < 2**63:
        return int(value)
    return str(value)


def require_present(ids: pd.Index, name: str, where: str) -> None:
    """Refuse ids that are missing."""
    if ids.hasnans:
        rows = first_few(np.flatnonzero(ids.isna()) + 1)
        raise LagmarkError(f"'{name}' is missing in row {rows} of {where}. Fill it in or remove those rows.")


def require_keys(ids: pd.Index, name: str, where: str, mend: str) -> None:
    """Refuse ids that are missing or repeated."""
    require_present(ids, name, where)
    if not ids.is_unique:
        repeated = first_few(ids[ids.duplicated()].unique())
        raise LagmarkError(f"'{name}' is repeated in {where}: {repeated}. {mend}")


def match_ids(known: pd.Index, wanted: pd.Index, known_in: str, wanted_in: str) -> Ints:
    """The position of each wanted id among the known ones, or -1. Ids spelt two ways are refused."""
    if known.dtype != wanted.dtype:
        known, wanted = _as_text(known), _as_text(wanted)
    positions = known.get_indexer(wanted).astype(np.int64, copy=False)
    if positions.min(initial=0) >= 0:
        return positions
    strangers = wanted[positions < 0].dropna().unique()
    unmatched = known.delete(positions[positions >= 0])
    mend = "Ids are compared as written, so 007 is not 7: spell them alike in both."
    if positions.max() < 0:
        raise LagmarkError(
            f"No id in {wanted_in} ({first_few(map(repr, strangers.tolist()))}) matches one in {known_in} "
            f"({first_few(map(repr, known.tolist()))}). {mend}"
        )
    by_outline = {_outline(label): label for label in unmatched}
    twins = [f"'{label}' and '{by_outline[_outline(label)]}'" for label in strangers if _outline(label) in by_outline]
    if twins:
        raise LagmarkError(f"{wanted_in.capitalize()} and {known_in} spell ids differently: {first_few(twins)}. {mend}")
    return positions


def _as_text(ids: pd.Index) -> pd.Index:
    return ids if ids.dtype == object else pd.Index(ids.to_numpy().astype(str), dtype=object)


def _outline(label: object) -> str:
    """What is left of an id after a spreadsheet or a typist has been at it."""
    return folded(label).removesuffix(".0").lstrip("0")
