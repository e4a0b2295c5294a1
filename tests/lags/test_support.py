"""Lag support against a plain reading of each subject's sampling times."""

import numpy as np
import pytest

import lagmark as lm

FORMULA = "value(f0000, lag=1.5) + age"


@pytest.fixture(scope="module")
def cohort():
    return lm.simulate(400, seed=4, attendance=0.5)


@pytest.mark.parametrize("estimator", [lm.cox, lm.joint])
def test_each_event(cohort, estimator):
    fit = estimator(FORMULA, cohort)
    support = fit.lag_support(gap=0.6)
    assert len(support.table) == fit.n_events
    for row in support.table.itertuples():
        times, lagged = cohort.samples.time[cohort.samples.subject == row.id], cohort.exit[row.id] - 1.5
        assert row.position == (
            "before origin" if lagged < 0 else "between samples" if lagged <= times.max() else "beyond samples"
        )
        assert row.nearest_sample == pytest.approx(np.abs(times - lagged).min())
        informing = times[times < lagged] if estimator is lm.cox else times
        assert row.supported == (lagged > 0 and np.abs(informing - lagged).min() <= 0.6)
        if estimator is lm.joint:
            assert row.latent_sd == pytest.approx(fit.trajectories([row.id], [max(lagged, 0)])["std_error"].item())
    shares = support.shares.iloc[0]
    assert shares[["before_origin", "between_samples", "beyond_samples"]].sum() == pytest.approx(1)
    assert shares["thin"] == pytest.approx(1 - support.table["supported"].mean())
    assert support.refits["n_events"].tolist() == [fit.n_events, support.table["supported"].sum()]
    assert support.plot()._repr_png_().startswith(b"\x89PNG")


def test_the_cox_refit_is_that_of_expiring_values_after_the_lag(cohort):
    refit = lm.cox(FORMULA, cohort).lag_support(gap=0.6).refits.iloc[1]
    subjects = cohort.subjects.assign(entry=1.5).query("exit > 1.5")
    late = lm.Cohort(subjects, lm.datasets.simulate_tables(400, seed=4, attendance=0.5)[1], entry="entry")
    assert refit["estimate"] == pytest.approx(
        lm.cox("value(f0000, lag=1.5, expires=0.6) + age", late).result.estimate[0]
    )


def test_with_no_thin_stretch_the_joint_refit_is_the_fit(cohort):
    refits = lm.joint("value(f0000) + age", cohort).lag_support(gap=100).refits
    assert refits["estimate"].iloc[1] == pytest.approx(refits["estimate"].iloc[0], abs=1e-4)


@pytest.mark.parametrize("estimator", [lm.cox, lm.joint])
def test_both_rules_side_by_side(cohort, estimator):
    refits = estimator(FORMULA, cohort).lag_support(rules=True).refits.set_index("fit")["estimate"]
    zero = estimator("value(f0000, lag=1.5, early='zero') + age", cohort)
    assert refits["carry rule"] == pytest.approx(refits["as fitted"], abs=1e-3)
    assert refits["zero rule"] == pytest.approx(zero.result.estimate[0], abs=1e-3)


def test_summaries_warn_of_extrapolation_only_when_there_is_much():
    for visits, warned in ((2, True), (None, False)):
        fit = lm.joint("value(f0000, lag=0.5)", lm.simulate(400, max_visits=visits))
        assert ("Much rests on extrapolation" in fit.summary()) == warned
        assert ("Much rests on extrapolation" in fit.lag_support().summary()) == warned


def test_bad_requests(cohort):
    with pytest.raises(lm.LagmarkError, match="must be positive"):
        lm.cox(FORMULA, cohort).lag_support(gap=0)
    with pytest.raises(lm.LagmarkError, match="needs a lagged link"):
        lm.cox("f0000", cohort).lag_support(rules=True)
    with pytest.raises(lm.LagmarkError, match="No term reads a marker"):
        lm.cox("age", cohort).lag_support()
