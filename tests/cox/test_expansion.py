"""Sums that are interpolated in time against those over every member of every risk set."""

import functools

import numpy as np
import pandas as pd
import pytest

import lagmark as lm
from lagmark.models.cox import expansion

FORMULAS = [
    "area(m) + sex",
    "area(m, window=1.3, lag=0.6) + slope(m)",
    "area(exp(m)) + age",
    "area(m):cut(time, [4]) + sex",
    "average(m, lag=0.5) + strata(sex)",
    "average(m, window=1.7) * sex",
    "weighted(m, window=3) + age",
    "weighted(m, window=2, df=6, early='zero')",
    "value(m, expires=1.2) + m:log(time)",
    "m + m:ns(time, 3) + sex:(time >= 3)",
    "m + ns(age + time, 3)",
    "m + abs(time - age / 12) + offset(sex * sqrt(time))",
    "m + log(time - entry + bmi / 100)",
]
TABLES = (
    lambda fit: fit.coefficients[["estimate", "std_error"]],
    lambda fit: fit.tests,
    lambda fit: fit.residuals("martingale", by="row"),
    lambda fit: fit.residuals("score"),
    lambda fit: fit.residuals("schoenfeld"),
    lambda fit: fit.ph_test(),
    lambda fit: fit.contributions(),
    lambda fit: fit.baseline_hazard(centered=True),
)


@functools.cache
def cohort(delayed=False, competing=False):
    options = {"max_entry": 3.0 * delayed, "competing_alpha": 0.2 if competing else None}
    subjects, assays = lm.datasets.simulate_tables(700, seed=4, exit_step=0.01, event_rate=0.7, **options)
    subjects = subjects.assign(entry=subjects.get("entry", 0.0), w=0.5 + subjects["id"] % 3)
    causes = {"first": 1, "second": 2} if competing else None
    return lm.Cohort(subjects, assays.rename(columns={"f0000": "m"}), entry="entry", event_values=causes)


def both_ways(monkeypatch, formula, data, **options):
    monkeypatch.setattr(expansion, "LEAST_SAVING", 0.2)
    interpolated = lm.cox(formula, data, **options)
    assert any(block.interpolation for block in interpolated.fitted.blocks)
    monkeypatch.setattr(expansion, "LEAST_SAVING", np.inf)
    return interpolated, lm.cox(formula, data, **options)


def assert_same(found, expected):
    pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("delayed", [False, True])
@pytest.mark.parametrize("formula", FORMULAS)
def test_interpolation_changes_no_table(formula, delayed, monkeypatch):
    interpolated, exact = both_ways(monkeypatch, formula, cohort(delayed), weights="w" if delayed else None)
    for table in TABLES:
        assert_same(table(interpolated), table(exact))
    assert_same(interpolated.functional_form("bmi"), exact.functional_form("bmi"))


@pytest.mark.parametrize("delayed", [False, True])
@pytest.mark.parametrize(
    "term",
    ["area({}, window=2, lag=0.6)", "area({}):cut(time, [4])", "average({})", "weighted({}, window=2, early='zero')"],
)
def test_the_markers_zero_does_not_matter(term, delayed, monkeypatch):
    monkeypatch.setattr(expansion, "LEAST_SAVING", 0.2)
    near, far = (lm.cox(term.format(marker), cohort(delayed)).coefficients["z"] for marker in ("m", "m + 1e6"))
    np.testing.assert_allclose(far, near, rtol=1e-5, atol=1e-6)


def test_competing_causes(monkeypatch):
    interpolated, exact = both_ways(monkeypatch, "area(m, window=2) + age", cohort(competing=True), ties="breslow")
    for table in TABLES:
        assert_same(table(interpolated), table(exact))


def test_a_far_coefficient_splits_the_blocks(monkeypatch):
    interpolated, exact = both_ways(monkeypatch, "area(m)", cohort(), init=[1.5], max_iter=0)
    assert interpolated.loglik == pytest.approx(exact.loglik, rel=1e-10)


def test_separation_is_still_seen(monkeypatch):
    monkeypatch.setattr(expansion, "LEAST_SAVING", 0.2)
    with pytest.raises(lm.LagmarkError, match="separates"):
        lm.cox("area(m) + event", cohort())


def test_rows_grow_with_the_subjects_and_not_their_square():
    def rows(subjects):
        return sum(block.x.shape[1] for block in lm.cox("area(f0000)", lm.simulate(subjects)).fitted.blocks)

    assert rows(12_000) < 5 * rows(3_000)


def test_work_on_every_member_has_a_limit(monkeypatch):
    monkeypatch.setattr(expansion, "MOST_EXACT_ROWS", 1000)
    with pytest.raises(lm.LagmarkError, match="limit is 1,000"):
        lm.cox("area(m)", cohort()).concordance()


def test_a_short_window_is_not_continued_far_beyond_its_pieces(monkeypatch):
    fits = []
    for saving in (0.1, np.inf):
        monkeypatch.setattr(expansion, "LEAST_SAVING", saving)
        fits.append(lm.cox("weighted(m, window=0.3, df=5) * sex", cohort()))
    assert_same(*(fit.coefficients["z"] for fit in fits))
