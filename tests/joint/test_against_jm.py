"""Stored fits by the R package JM; reference/make.R made them."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from joint import brute

import lagmark as lm

LINE = brute.lines("log(bili)")
JM = json.loads((Path(__file__).parent / "reference" / "jm.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("lag", [0, 1])
def test_every_parameter_with_a_piecewise_baseline(lag):
    formula, theirs = f"trt + I(age / 10) + value(log(bili), lag={lag})", JM[f"lag{lag}"]
    fit = lm.joint(formula, lm.datasets.pbcseq(), markers=LINE, baseline_hazard="piecewise", knots=[1, 2, 4, 6, 9])
    np.testing.assert_array_less(np.abs(fit.coefficients["estimate"] - theirs["estimate"]) / theirs["std_error"], 0.05)
    np.testing.assert_allclose(fit.coefficients["std_error"], theirs["std_error"], rtol=0.02)
    trajectory = fit.parameters.iloc[:3]
    assert trajectory["estimate"][2] == pytest.approx(theirs["sigma"], rel=0.003)
    if not lag:  # With a lag JM's β is short of the maximum, as the next test shows.
        np.testing.assert_allclose(trajectory["estimate"][:2], theirs["beta"], rtol=0.003)
    np.testing.assert_allclose(trajectory["std_error"][:2], theirs["beta_error"], rtol=0.02)
    np.testing.assert_allclose(brute.random_covariance(fit), theirs["D"], rtol=0.01)
    assert fit.loglik == pytest.approx(theirs["loglik"], abs=0.05)


def test_where_beta_differs_from_jm_s_ours_is_the_brute_force_maximum():
    cohort, knots = lm.datasets.pbcseq(), [1, 2, 4, 6, 9]
    fit = lm.joint(
        "trt + age + value(log(bili), lag=1)", cohort, markers=LINE, baseline_hazard="piecewise", knots=knots
    )
    (trt, age, alpha), baseline = fit.coefficients["estimate"], brute.piecewise(fit, knots)

    def hazard(subject, t, b):
        marker = b[0, 0] + b[0, 1] * np.maximum(t - 1, 0)
        return baseline(t) + trt * subject["trt"] + age * subject["age"] + alpha * marker

    def loglik(towards_jm):
        moved = fit.parameters
        moved.loc[:1, "estimate"] += towards_jm * (JM["lag1"]["beta"] - moved["estimate"][:2])
        markers = {"log(bili)": np.log(cohort.assay_column("bili").to_numpy())}
        return brute.polynomial_loglik(
            SimpleNamespace(parameters=moved), cohort, markers, [hazard], cuts=knots, graded=0
        )

    away, ours, theirs = map(loglik, (-1, 0, 1))
    assert ours > theirs
    assert abs((theirs - away) / (2 * (2 * ours - away - theirs))) < 0.05  # The parabola's peak, with JM's β at 1


def test_competing_risks_as_far_as_the_baselines_allow():
    cohort = lm.datasets.pbcseq(event="cause", event_values={"death": "death", "transplant": "transplant"})
    table = lm.joint("I(age / 10) + value(log(bili))", cohort, markers=LINE).coefficients
    age, age_contrast, alpha, alpha_contrast = JM["competing"]["estimate"]
    theirs = [age, alpha, age + age_contrast, alpha + alpha_contrast]
    np.testing.assert_array_less(np.abs(table["estimate"] - theirs) / table["std_error"], 0.15)
    np.testing.assert_allclose(table["std_error"].iloc[:2], np.array(JM["competing"]["std_error"])[[0, 2]], rtol=0.03)
