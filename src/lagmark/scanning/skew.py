"""The note on features whose few largest values decide the fit."""

import numpy as np

from lagmark.arrays import Floats
from lagmark.formula.hazard import HazardFormula
from lagmark.formula.syntax import Call, walk
from lagmark.numerics.compiling import kernel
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
    _skewness(np.require(values, np.float64, ["C", "W"]), skewness)
    return [_note(skew) for skew in skewness.tolist()]


def _note(skewness: float) -> str:
    if skewness > STRONG_SKEW:
        return f"strong skew ({skewness:.1f}): consider a log transform"
    if skewness < -STRONG_SKEW:
        return f"strong skew to the left ({skewness:.1f}): look for outliers, or reflect and take the log"
    return ""


@kernel
def _skewness(values: Floats, out: Floats) -> None:
    """Each row's skewness over its present cells; NaN for a constant row. Powers are taken about one of its values."""
    for feature in range(len(values)):
        row, pivot = values[feature], np.nan
        for pivot in row:
            if pivot == pivot:
                break
        count = first = second = third = 0.0
        for index in range(len(row)):
            deviation = row[index] - pivot
            present = deviation == deviation
            deviation = deviation if present else 0.0
            count += present
            first += deviation
            second += deviation * deviation
            third += deviation * deviation * deviation
        mean = first / count
        variance = second / count - mean * mean
        out[feature] = (third / count - mean * (3 * variance + mean * mean)) / (variance * np.sqrt(variance))
