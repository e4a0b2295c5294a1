"""Lag profiles against fits made one by one."""

import numpy as np
import pytest
from scipy import stats

import lagmark as lm
from lagmark.lags.curve import Curve
from lagmark.lags.points import Point

FORMULA = "value(f0000, lag={}) + age"
GRID = [0, 1, 2, 3, 5]


@pytest.fixture(scope="module")
def cohort():
    return lm.simulate(1500, features=2, seed=3, lag=1.5, alpha=0.8)


@pytest.fixture(scope="module")
def profile(cohort):
    return lm.joint(FORMULA.format(1), cohort).lag_profile(GRID)


@pytest.fixture(scope="module")
def dense(cohort):
    """Lag, log-likelihood, estimate and standard error, from separate fits."""
    fits = {lag: lm.joint(FORMULA.format(lag), cohort) for lag in np.arange(0, 80) / 20}
    return np.array([[lag, fit.loglik, *fit.coefficients.iloc[0, :2]] for lag, fit in fits.items()]).T


@pytest.mark.parametrize("estimator", [lm.cox, lm.joint])
@pytest.mark.parametrize(
    "formula", [FORMULA, "value(f0000, lag={}, early='zero') + age", "area(f0000, lag={}, window=2)"]
)
def test_each_row_is_the_single_fit(cohort, estimator, formula):
    table = estimator(formula.format(1), cohort).lag_profile(GRID[::-1]).table
    assert table["lag"].tolist() == GRID
    for row in table.itertuples():
        fit = estimator(formula.format(row.lag), cohort)
        assert row.loglik == pytest.approx(fit.loglik, abs=0.01)
        assert row.estimate == pytest.approx(fit.result.estimate[0], abs=0.01 * row.std_error)
        assert row.std_error == pytest.approx(fit.coefficients["std_error"].iloc[0], rel=0.01)


def test_a_coarse_grid_is_refined_to_the_dense_answer(profile, dense):
    lag, loglik, estimate, std_error = dense
    deviance = 2 * (loglik.max() - loglik)
    inside = deviance <= 3.8415
    assert np.interp(profile.best, lag, deviance) < 0.1
    assert profile.interval == pytest.approx(lag[inside][[0, -1]], abs=0.06)
    margin = std_error[inside] * np.sqrt(3.8415 - deviance[inside])
    limits = (estimate[inside] - margin).min(), (estimate[inside] + margin).max()
    assert profile.association_interval == pytest.approx(limits, abs=0.003)
    assert profile.p_value == pytest.approx(stats.chi2.sf(deviance[0], 1) / 2, rel=0.1)
    assert not profile.descriptive
    assert not profile.notes


def test_the_summary_and_the_figure(profile):
    assert "95% profile interval" in profile.summary()
    assert "not a lead time" in " ".join(str(profile).split())
    assert profile.formula == FORMULA.format(f"{profile.best:.4g}")
    assert profile.plot()._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("formula", "lags", "note"),
    [
        ("value(f0000)", [0, 0.1, 0.2], "peaks at the edge of the grid, 0.2"),
        ("value(f0000)", [4, 5, 6], "may be shorter"),
        ("value(f0000)", [0, 1, 1.9], "reaches the edge"),
        ("value(f0001)", [0, 1, 2], "flat"),
        ("value(f0001)", [0, 1, 2], "association is not clear"),
    ],
)
def test_notes_on_the_shape(cohort, formula, lags, note):
    assert note in " ".join(lm.joint(formula, cohort).lag_profile(lags).notes)


def test_several_peaks_are_found():
    points = [Point(lag, loglik, 1.0, 0.1, 1, 1, True) for lag, loglik in enumerate([-9, 0, -3, -1, -1.2, -1.1, -9])]
    curve = Curve.through(points, smooth=False)
    assert curve.rival_peaks(1.0) == [3.0, 5.0]
    assert curve.interval == pytest.approx((1 - 1.92 / 9, 5 + 0.82 / 7.9), abs=0.01)


def test_cox_profiles_use_common_events_and_are_descriptive():
    subjects, assays = lm.datasets.simulate_tables(400, seed=2)
    cohort = lm.Cohort(subjects, assays[(assays["time"] > 0) | (assays["id"] % 3 > 0)])
    profile = lm.cox("f0000 + age", cohort).lag_profile([0, 1, 2])
    assert set(profile.table["n_events"]) == {lm.cox(FORMULA.format(2), cohort).n_events}
    assert "left out at all lags" in " ".join(profile.notes)
    assert "descriptive range" in profile.summary()


def test_a_term_is_named_as_written_or_by_its_marker(cohort):
    fit = lm.joint("value(f0001) + value(f0000, lag=1)", cohort)
    by_marker, as_written = (fit.lag_profile([0, "24mo"], term) for term in ("f0000", "value(f0000,lag=1)"))
    np.testing.assert_allclose(by_marker.table["loglik"], as_written.table["loglik"])
    single = lm.joint("value(f0001) + value(f0000, lag=2)", cohort)
    assert by_marker.table["estimate"].iloc[1] == pytest.approx(single.result.estimate[1], abs=1e-3)
    with pytest.raises(lm.LagmarkError, match="Name one with term="):
        fit.lag_profile([0, 1])


@pytest.mark.parametrize("options", [{"competing_alpha": -0.3}, {"max_entry": 3}])
def test_causes_strata_and_delayed_entry(options):
    cohort = lm.simulate(400, seed=2, **options)
    table = lm.joint("value(f0000) + strata(sex)", cohort).lag_profile([0, 1, 2]).table
    assert table["loglik"].iloc[2] == pytest.approx(
        lm.joint("value(f0000, lag=2) + strata(sex)", cohort).loglik, abs=0.02
    )


@pytest.mark.parametrize(
    ("lags", "term", "message"),
    [
        ([1], None, "two different lags"),
        ([-1, 1], None, "negative"),
        ([0, 99], None, "longer than all follow-up"),
        (2, None, "must be a list"),
        (range(10**9), None, "the limit is 500"),
        ([0, 1], "age", "no link of this fit"),
    ],
)
def test_bad_requests(cohort, lags, term, message):
    with pytest.raises(lm.LagmarkError, match=message):
        lm.cox("f0000 + age", cohort).lag_profile(lags, term)


def test_a_ready_made_table_has_no_lag(cohort):
    with pytest.raises(lm.LagmarkError, match="Fit the model to a Cohort"):
        lm.cox("Surv(start, stop, event) ~ f0000", cohort.start_stop(["f0000"])).lag_profile([0, 1])
