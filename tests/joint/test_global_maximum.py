"""Where a likelihood has two maxima, fits and scans give the higher."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from joint import brute

import lagmark as lm
from lagmark.errors import UnfitError
from lagmark.models.joint.search import mixed, problem

LINE = brute.lines("f0000")


def few_repeats(seed):
    """Most have one sample. A few have three that lie on a line by luck, so the noise may seem small or large."""
    cohort, rng = lm.simulate(200, seed=seed, lag=0, alpha=1, slope_spread=0.3), np.random.default_rng(seed)
    subject = np.concatenate([np.arange(200), np.arange(60), np.arange(4)])
    time = np.concatenate([np.zeros(200), rng.uniform(0.3, 1, 60) * cohort.exit[:60], np.zeros(4)])
    lines = cohort.truth.trajectories[0][subject]
    values = lines[:, 0] + lines[:, 1] * time + rng.normal(0, 0.5, len(time))
    time[260:], values[260:] = time[200:204] / 2, (values[:4] + values[200:204]) / 2 + rng.normal(0, 0.005, 4)
    return lm.Cohort(cohort.subjects, pd.DataFrame({"id": subject, "time": time, "f0000": values}))


def fit_to(cohort, **options):
    return lm.joint("value(f0000) + age", cohort, markers=LINE, baseline_hazard="weibull", **options)


@pytest.mark.parametrize("seed", [2, 3, 5])
def test_the_higher_of_two_maxima_is_found(seed, monkeypatch):
    cohort = few_repeats(seed)
    fit, options = fit_to(cohort), {"markers": brute.lines("feature"), "baseline_hazard": "weibull"}
    row = lm.scan("value(feature) + age", cohort, "joint", **options).table.iloc[0]
    apart = fit_to(cohort, ridge=1e12)
    monkeypatch.setattr(mixed, "_FEW_SPARE", 0.0)
    nearest = fit_to(cohort)
    (alpha, age), baseline = fit.coefficients["estimate"], brute.weibull(fit)

    def hazard(subject, t, b):
        return baseline(t) + age * subject["age"] + alpha * (b[0, 0] + b[0, 1] * t)

    values = {"f0000": cohort.assay_column("f0000").to_numpy()}
    assert nearest.converged
    assert fit.loglik > nearest.loglik + 0.5
    assert fit.loglik == pytest.approx(brute.polynomial_loglik(fit, cohort, values, [hazard]), abs=0.02)
    assert row["estimate"] == pytest.approx(alpha, abs=1e-4)
    assert row["chisq"] == pytest.approx(2 * (fit.loglik - apart.loglik), abs=0.05)


@pytest.mark.parametrize("seed", [0, 1, 3])
def test_spikes_are_tried_as_slopes_and_as_noise(seed, monkeypatch):
    plain = lm.simulate(120, seed=seed, lag=0, slope_spread=0)
    subject, time, values = plain.samples.subject, plain.samples.time, plain.assay_column("f0000").to_numpy(copy=True)
    values[np.isin(subject, np.flatnonzero(np.bincount(subject) == 2)[:3]) & (time == 0)] += [40, 25, 15]
    cohort = lm.Cohort(plain.subjects, pd.DataFrame({"id": subject, "time": time, "f0000": values}))
    fit = fit_to(cohort)
    monkeypatch.setattr(mixed, "_SPIKY", np.inf)
    nearest = fit_to(cohort)
    assert fit.converged
    assert nearest.converged
    assert fit.loglik > nearest.loglik + 100


@pytest.mark.parametrize("seed", range(8))
def test_no_random_start_ends_higher(seed):
    fitted, rng = fit_to(few_repeats(seed)).fitted, np.random.default_rng(seed)
    side, ends = fitted.solution.side, []
    for _ in range(4):
        start = np.concatenate([side.start, fitted.problem.null.theta])
        start[side.layout.factor_slots] = rng.normal([0.8, 0, 0], 0.3)
        start[side.layout.size - 1 : side.layout.size + 1] = rng.uniform([-5, -1], [-0.3, 2])
        try:
            ends.append(fitted.problem.solve(side, start).loglik)
        except UnfitError:
            continue
    assert max(ends) == pytest.approx(fitted.result.loglik, abs=0.06)


@pytest.mark.parametrize("design", [{"subjects": 200}, {"subjects": 5000, "visit_spacing": 4, "attendance": 0.3}])
def test_a_well_determined_fit_is_not_searched_again(design, monkeypatch):
    def counted(starts, other_starts, *given):
        starts += other_starts(*given)
        return starts

    starts = []
    monkeypatch.setattr(problem, "other_starts", partial(counted, starts, problem.other_starts))
    assert lm.joint("value(f0000, lag=1) + age", lm.simulate(**design)).converged
    assert not starts


@pytest.mark.parametrize("extra", ["", " + strata(sex)"])
def test_the_corrected_first_step_saves_passes_and_ends_at_the_same_maximum(monkeypatch, extra):
    cohort, formula = lm.simulate(3000, seed=5), "value(f0000, lag=1) + age" + extra
    corrected = lm.joint(formula, cohort)
    monkeypatch.setattr("lagmark.models.joint.search.problem.first_step", lambda *_: None)
    plain = lm.joint(formula, cohort)
    assert corrected.fitted.solution.passes < plain.fitted.solution.passes
    gap = (corrected.coefficients["estimate"] - plain.coefficients["estimate"]) / plain.coefficients["std_error"]
    assert gap.abs().max() < 0.005
