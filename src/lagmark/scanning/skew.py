"""The note on features whose few largest values decide the fit."""

import numpy as np

from lagmark.arrays import Floats
from lagmark.formula.hazard import HazardFormula
from lagmark.formula.syntax import Call, walk
from lagmark.numerics.compiling import kernel
from lagmark.numerics.lanes import WIDTH, as_lanes, lane_sum, spread, where_positive
from lagmark.scanning.plan import feature_links

STRONG_SKEW = 2.0  # An exponential distribution's.
_KEEPS_SHAPE = {"I", "scale", "center", "+", "-", "*", "/"}


def reads_untransformed(formula: HazardFormula) -> bool:
    """Whether some term takes the feature on its own scale, so that advice to transform it makes sense."""
    return any(
        all(node.function in _KEEPS_SHAPE for node in walk(link.marker) if isinstance(node, Call))
        for link in feature_links(formula)
    )


def skew_notes(values: Floats) -> list[str]:
    """A note for each strongly skewed row of `values` (features, samples), and "" for the others."""
    skewness = np.empty(len(values))
    _skewness(np.require(values, np.float64, ["C", "W"]), np.empty((1, WIDTH)), skewness)
    return [_note(skew) for skew in skewness.tolist()]


def _note(skewness: float) -> str:
    if skewness > STRONG_SKEW:
        return f"strong skew ({skewness:.1f}): consider a log transform"
    if skewness < -STRONG_SKEW:
        return f"strong skew to the left ({skewness:.1f}): look for outliers, or reflect and take the log"
    return ""


@kernel
def _skewness(values: Floats, chunk: Floats, out: Floats) -> None:
    """Each row's skewness over its present cells; NaN for a constant row. `chunk` (1, WIDTH) is scratch."""
    for feature in range(len(values)):
        row, pivot = values[feature], np.nan
        for pivot in row:  # Powers are taken about one of the row's own values.
            if pivot == pivot:
                break
        whole = len(row) // WIDTH * WIDTH
        chunk.fill(np.nan)
        for place in range(whole, len(row)):
            chunk[0, place - whole] = row[place]
        body, rest = as_lanes(row[:whole].reshape(whole // WIDTH, WIDTH)), as_lanes(chunk)
        count, first, second, third = spread(0.0), spread(0.0), spread(0.0), spread(0.0)
        for place in range(len(body) + 1):
            cells = body[place] if place < len(body) else rest[0]
            present = abs(cells) + 1.0
            deviation = where_positive(present, cells - pivot, 0.0)
            count, first = count + where_positive(present, 1.0, 0.0), first + deviation
            second, third = second + deviation * deviation, third + deviation * deviation * deviation
        size = lane_sum(count)
        mean = lane_sum(first) / size
        variance = lane_sum(second) / size - mean * mean
        out[feature] = (lane_sum(third) / size - mean * (3 * variance + mean * mean)) / (variance * np.sqrt(variance))
