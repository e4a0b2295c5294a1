"""Input past a size limit is refused before its memory is taken."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import lagmark as lm


def table(rows):
    row = np.arange(rows)
    return pd.DataFrame({"t": row + 1.0, "e": 1, "a": row % 900, "b": row % 899, "c": row % 40, "x": np.sin(row)})


def many_paths():
    rows = table(20_000)
    return lm.cox("Surv(t, e) ~ x", rows).survival_curve(rows[["x"]])


@pytest.mark.parametrize(
    ("work", "limit"),
    [
        (lambda: lm.cox("feature", lm.simulate(100, features=1_501)), "1,500"),
        (lambda: lm.cox("Surv(t, e) ~ C(a):C(b)", table(2_000)), "10,000"),
        (lambda: lm.cox("Surv(t, e) ~ C(a)", table(1_200_000)), "1,000,000,000 cells"),
        (lambda: lm.cox("Surv(t, e) ~ C(t)", table(2_000)), "1,000"),
        (lambda: lm.cox("(" + " + ".join(f"I(age + {k})" for k in range(40)) + ")^5", lm.simulate(50)), "5,000 terms"),
        (lambda: lm.cox("log(" * 60 + "age" + ")" * 60, lm.simulate(50)), "50 levels"),
        (lambda: lm.cox("age + " * 40_000 + "age", lm.simulate(50)), "200,000"),
        (lambda: lm.scan("feature", lm.simulate(50), lags=np.linspace(0, 1, 201)), "200 lags"),
        (lambda: lm.penalized_cox("feature", lm.simulate(50), n_penalties=2_001), "2,000"),
        (lambda: lm.penalized_cox("area(feature)", lm.simulate(10_000, features=20)), "134,217,728"),
        (many_paths, "20,000,000"),
    ],
)
def test_past_a_limit(work, limit):
    tracemalloc.start()
    try:
        with pytest.raises(lm.LagmarkError, match=limit):
            work()
        assert tracemalloc.get_traced_memory()[1] < 500e6
    finally:
        tracemalloc.stop()
