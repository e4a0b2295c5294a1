"""Stand-ins for values that are one person's, such as an extreme, a quantile or the time of an event."""

import itertools
import math

import numpy as np

from lagmark.arrays import Floats, Ints

FEWEST = 10  # The fewest events, or people, behind a number in a file that is meant to be shared


def _crowd(values: Floats) -> int:
    """How many of these values make a crowd. A table may repeat one person's value on many rows."""
    return min(max(FEWEST, len(values) // 20), len(values))


def _margin(values: Floats) -> float:
    """How far to go beyond the greatest value so as to hide it; 0 if a crowd shares it."""
    count = _crowd(values)
    top = np.partition(values, -count)[-count:]
    if np.ptp(top) > 1e-9 * abs(top.max()):
        return float(top.max() - top.mean()) / 2
    return 0.0 if count >= FEWEST else abs(float(top.max())) / 2 or 1.0


def blurred_range(values: Floats) -> tuple[float, float]:
    """Limits a little outside the values. They move with the values under a change of zero or unit."""
    return float(values.min()) - _margin(-values) / 2, float(values.max()) + _margin(values) / 2


def blurred_quantiles(values: Floats, shares: Floats) -> Floats:
    """Each quantile as a weighted mean of the crowd around it."""
    ordered, count = np.sort(values), _crowd(values)
    first = np.clip(np.round(shares * len(values) - count / 2).astype(int), 0, len(values) - count)
    windows = ordered[first[:, None] + np.arange(count)]
    weights = np.sin(np.pi * (np.arange(count) + 0.5) / count)
    return windows[:, 0] + (windows - windows[:, :1]) @ weights / weights.sum()


def round_range(values: Floats) -> tuple[float, float]:
    """Round limits outside the values. If all of these are positive, so are the limits."""
    least, below = float(values.min()), _margin(-values)
    floor = max(least - below, least / 10) if least > 0 else least - below
    return roundest(floor, least) if below else least, round_end(values)


def round_end(values: Floats) -> float:
    """The greatest value if a crowd shares it, and otherwise a round number above it."""
    greatest, above = float(values.max()), _margin(values)
    return roundest(greatest, greatest + above) if above else greatest


def round_step(length: float) -> float:
    """The longest of 1, 2 and 5 times a power of ten that fits in this length."""
    power = 10.0 ** math.floor(math.log10(length))
    return power * max(digit for digit in (1, 2, 5) if digit == 1 or digit * power <= length)


def roundest(low: float, high: float, avoided: Floats | tuple[float, ...] = ()) -> float:
    """The number with the fewest digits strictly between two others, and not among `avoided`."""
    taken = [low, high, *avoided]
    for digits in itertools.count(-math.ceil(math.log10(high - low)) - 1):
        for step in (10.0**-digits, 10.0**-digits / 2):
            for multiple in range(math.floor(low / step) + 1, math.ceil(high / step)):
                candidate = round(multiple * step, digits + 1)
                if min(abs(candidate - each) for each in taken) > 1e-4 * min(step, high - low):
                    return candidate + 0.0
    raise AssertionError("the steps shrink without end")


def crowd_edges(values: Floats, counts: Ints, size: int = FEWEST) -> Floats:
    """Round cuts, at none of these distinct sorted values, that leave at least `size` of the counts in every piece."""
    passed, edges, done = np.cumsum(counts), [], 0
    latest = int(np.searchsorted(passed, passed[-1] - size, "right"))  # The last piece needs this value and the rest.
    while (low := int(np.searchsorted(passed, done + size))) < latest:
        high = min(int(np.searchsorted(passed, passed[low] + size // 2)), latest)
        edges.append(roundest(values[low], values[high], values[low:high]))
        done = passed[np.searchsorted(values, edges[-1]) - 1]
    return np.array(edges)
