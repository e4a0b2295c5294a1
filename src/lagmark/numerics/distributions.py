"""Tail probabilities, without the second that importing scipy.stats costs."""

from typing import Any

import numpy as np
from scipy import special

Z_95 = 1.959963984540054
CHI_SQUARE_95 = Z_95**2


def two_sided_p(z: Any) -> Any:
    return 2 * special.ndtr(-np.abs(z))


def chi_square_p(statistic: Any, df: Any) -> Any:
    return special.chdtrc(df, np.maximum(statistic, 0))
