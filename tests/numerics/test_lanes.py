import math

import numpy as np
import pytest

from lagmark.numerics.compiling import kernel
from lagmark.numerics.lanes import WIDTH, as_lanes, lane_sum, lane_zeros, larger, spread, where_positive


@kernel
def apply_all(floats, out):
    x, results = as_lanes(floats), as_lanes(out)
    total = spread(0.0)
    for i in range(len(x)):
        results[0, i] = math.exp(x[i])
        results[1, i] = math.log(abs(x[i]))
        results[2, i] = where_positive(x[i], math.sqrt(x[i]), -1)
        results[3, i] = larger(-x[i], 2.0) / 3 - 1
        results[3, i] += x[i]
        total += x[i] * 2
    return lane_sum(total)


def test_lanes_agree_with_numpy():
    rng = np.random.default_rng(0)
    x = rng.uniform(-700, 700, (400, WIDTH)) * 10.0 ** rng.integers(-8, 1, (400, 1))
    out = lane_zeros(4, 400)
    assert apply_all(x, out) == pytest.approx(2 * x.sum())
    expected = [np.exp(x), np.log(abs(x)), np.where(x > 0, np.sqrt(abs(x)), -1), np.maximum(-x, 2) / 3 - 1 + x]
    np.testing.assert_allclose(out, expected, rtol=2e-15, atol=1e-15)


def test_missing_values_stay_missing():
    out = lane_zeros(4, 1)
    apply_all(np.full((1, WIDTH), np.nan), out)
    assert np.isnan(out[[0, 1, 3]]).all()
