"""Numbers such as -999, which forms write for "not done", among a column's true results."""

import numpy as np

from lagmark.arrays import Flags, Floats
from lagmark.errors import UnfitError, first_few
from lagmark.io.cells import CellRules

STATUS = "missing_code"
_FEWEST_OTHERS = 8
_NEAR = 0.75  # times the code
_MANY = 5  # cells; fewer could be a long tail's chance ties
_FAR = 1.8  # times the 99th percentile: 9 on a scale of 1 to 5 is far, and an age of 99 is not
_NINES = [10**digits - 1 for digits in range(2, 11)]
_UNSIGNED = [
    9,
    *(nines + ending for nines in _NINES for ending in (0, -1, -2, 0.9, 0.99)),
    *(nines // 9 * digit for nines in _NINES for digit in (6, 7, 8)),
]
_EXACT = np.round([*_UNSIGNED, *np.negative(_UNSIGNED), *range(-8, 0), -9.9, -9.99, -(2**15), -(2**31)], 2)
_SINGLE = _EXACT[np.abs(_EXACT) < 1e6].astype(np.float32)
CODES = np.union1d(_EXACT, _SINGLE)
# Visits are planned for day -1 or month 9, and outcomes are numbered up to 99.
LARGE_CODES = CODES[(CODES <= -99) | (CODES >= 997)]


def may_have_codes(block: Floats) -> Flags:
    """A quick look at each row of (features, samples). Codes are chosen beyond the range, so most rows have none."""
    lowest, highest = (end.reduce(block, axis=1, initial=np.nan) for end in (np.fmin, np.fmax))
    found = _among(lowest, CODES) | (_among(highest, CODES) & (highest != 9))
    if (floored := np.flatnonzero(found & (lowest >= -9) & ~_among(highest, CODES))).size:
        found[floored] = ~_has_own_floor(block[floored, :64], lowest[floored], highest[floored])
    # Counts reach 9, and a few wild results may lie beyond 999. A glance rules out the rows with many up there.
    rows = np.flatnonzero(~found & ((highest == 9) | (highest > 99)))
    nines = np.array([9, *_NINES])[np.searchsorted(_NINES, highest[rows], "right")]
    glance = block[rows, :: 1 + block.shape[1] // 32]
    is_rare = np.count_nonzero((_FAR * glance > nines[:, None]) & (glance != nines[:, None]), axis=1) < _MANY
    for place, code in zip(rows[is_rare].tolist(), nines[is_rare].tolist(), strict=True):
        cells = np.count_nonzero(block[place] == code)
        is_repeated = cells >= (2 if code == 9 else _MANY)
        found[place] = is_repeated and np.count_nonzero(block[place] > _NEAR * code) < 1.5 * cells
    return found


def _has_own_floor(first: Floats, lowest: Floats, highest: Floats) -> Flags:
    """The rows whose lowest value, from -1 to -9, is a logarithm of a pseudocount or the end of a score."""
    is_score = ~np.any(first % 1 > 0, axis=1) & np.any((first >= 0) & (first <= lowest[:, None] + 5), axis=1)
    return (highest <= 0) | ((lowest > -9) & (is_score | ~np.isclose(highest, highest.round(2), 1e-7)))


def missing_codes(values: Floats, codes: Floats = CODES) -> list[float]:
    """The usual codes that are repeated among these values, and far from the rest."""
    if not may_have_codes(values[None])[0]:
        return []
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    is_code = _among(distinct, codes)
    if counts[~is_code].sum() < _FEWEST_OTHERS or np.count_nonzero(~is_code) < 2:
        return []
    below = _impossible(distinct, counts, is_code)
    if not below.any():
        below = _far_above(-distinct[::-1], counts[::-1], (is_code & (distinct <= -9))[::-1])[::-1]
        below &= (distinct != -9) | (_percentile(distinct[~is_code], counts[~is_code], 50) > -1)  # log10(x + 1e-9)
    above = _far_above(distinct[~below], counts[~below], (is_code & (distinct > 0))[~below])
    return [*distinct[below].tolist(), *distinct[~below][above].tolist()]


def refuse_codes(name: str, found: list[float], values: Floats) -> None:
    """Ask what these codes mean. The message holds no one's result, since a scan's table repeats it."""
    if not found:
        return
    written = [f"{code:.{10 if code % 1 == 0 else 7}g}" for code in found]
    listed = first_few(
        f"{text} in {np.count_nonzero(values == code):,} cells" for text, code in zip(written, found, strict=True)
    )
    raise UnfitError(
        f"'{name}' has {listed}, far from its other values, as a code for a missing value would be. If it is one, give "
        f"missing={{'{name}': [{', '.join(written)}]}} (--missing '{name}={','.join(written)}'), or a plain list for "
        f"every column. If the values are true, give missing={{'{name}': []}} (--missing '{name}=').",
        STATUS,
    )


def require_no_codes(name: str, values: Floats, rules: CellRules, codes: Floats = CODES) -> None:
    """Refuse a column with missing codes, unless the user has said that it has none."""
    if not rules.for_column(name).has_no_codes:
        refuse_codes(name, missing_codes(values, codes), values)


def _among(values: Floats, codes: Floats) -> Flags:
    return codes[np.searchsorted(codes[:-1], values)] == values


def _percentile(distinct: Floats, counts: np.ndarray, percent: float) -> float:
    return distinct[np.searchsorted(np.cumsum(counts), percent / 100 * counts.sum())]


def _impossible(distinct: Floats, counts: np.ndarray, is_code: Flags) -> Flags:
    """Negative codes in a quantity that is never otherwise negative, however wide its range."""
    negative = distinct < 0
    if not is_code[negative].all() or counts[negative].max(initial=0) < 2:
        return np.zeros_like(negative)
    highest, lowest = distinct[negative][-1], distinct[~negative][:6]
    # -1 is also a score, or log2(0 + 0.5). As a code it stands well below results that were written with few decimals.
    is_apart = lowest[0] - highest > 5 * np.median(np.diff(lowest)) and np.allclose(lowest, lowest.round(2), 1e-7)
    return negative & (highest <= -9 or (is_apart and 2 * _MANY <= counts[negative].sum() < counts.sum() / 4))


def _far_above(distinct: Floats, counts: np.ndarray, is_code: Flags) -> Flags:
    """The positive codes that stand above the rest. Taken upwards, one that does not is itself among the rest."""
    found = np.zeros_like(is_code)
    for place in np.flatnonzero(is_code):
        code, others = distinct[place], ~is_code | (distinct < distinct[place]) & ~found
        rest, weights = distinct[others], counts[others]
        bottom, middle, top = (_percentile(rest, weights, percent) for percent in (1, 50, 99))
        # A long tail, or an instrument's ceiling of 999, has true results on the way up to it.
        is_ceiling = rest[-1] < code or counts[place] < _MANY
        on_the_way = weights[rest > (np.sqrt(max(top, 0) * code) if is_ceiling else _NEAR * code)].sum()
        is_far = code >= _FAR * top and code - top >= (top - bottom) / 2 and counts[place] >= 2 + 3 * on_the_way
        if counts[place] < _MANY and bottom >= 0 and middle > 0:
            is_far &= code / top >= np.sqrt(top / middle)  # far on the log scale too
        found[place] = is_far and not (code == 9 and _may_reach_nine(rest, weights, counts[place]))
    return found


def _may_reach_nine(rest: Floats, counts: np.ndarray, nines: int) -> bool:
    """Doses of 0, 1, 3 and 9 do, and so do sparse counts. A scale that has 9 for "unknown" has every level in use."""
    is_whole = not np.any(rest % 1)
    return bool(is_whole and (np.any(np.diff(rest) > 1) or counts[-1] < nines < _MANY))
