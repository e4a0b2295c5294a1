"""The elastic-net path against its optimality conditions, the plain fit and glmnet."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from penalized.panels import brute_force, panel, rows_of

import lagmark as lm

GLMNET = json.loads(Path(__file__).with_name("glmnet_values.json").read_text())


def assert_optimal(fit, rows, features, l1_ratio, **options):
    """A coefficient's slope balances its penalty's, or lies within the penalty's kink at 0."""
    weight = rows[options["weights"]] if "weights" in options else np.ones(len(rows))
    x = rows[["age", *features]].to_numpy()
    sd = np.sqrt(np.cov(x.T, aweights=weight, ddof=0).diagonal())
    penalised = np.arange(len(sd)) > 0
    assert fit.converged
    for step in fit.path.iloc[:: max(len(fit.path) // 5, 1)].itertuples():
        beta = fit.coefficient_path.loc[["age", *features], step.penalty].to_numpy()
        loglik, score = brute_force(rows, x, beta, **options)
        strength, scaled = step.penalty * weight.sum() * penalised, beta * sd
        slope = score / sd - strength * (1 - l1_ratio) * scaled
        excess = np.where(
            beta == 0, np.maximum(abs(slope) - strength * l1_ratio, 0), slope - strength * l1_ratio * np.sign(beta)
        )
        assert abs(excess).max() < 1e-3 * np.sqrt(weight @ rows["event"])
        assert step.loglik == pytest.approx(loglik, abs=1e-4)
        penalty = strength @ (l1_ratio * abs(scaled) + (1 - l1_ratio) * scaled**2 / 2)
        assert step.objective == pytest.approx((penalty - loglik) / weight.sum(), rel=1e-6)


@pytest.mark.parametrize("l1_ratio", [1, 0.3, 0])
@pytest.mark.parametrize("n_features", [8, 300])
def test_the_path_is_optimal(l1_ratio, n_features):
    data = panel(features=n_features)
    fit = lm.penalized_cox("feature + age", data, l1_ratio=l1_ratio, n_penalties=26)
    assert_optimal(fit, rows_of(data), data.features, l1_ratio)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_strata_weights_and_delayed_entry(ties):
    data = panel(seed=2, features=12, max_entry=3)
    fit = lm.penalized_cox("feature + age + strata(sex)", data, l1_ratio=0.8, ties=ties, weights="weight")
    assert_optimal(fit, rows_of(data), data.features, 0.8, ties=ties, weights="weight", strata="sex")


def test_the_solver_for_many_non_zero_coefficients(monkeypatch):
    monkeypatch.setattr("lagmark.models.cox.penalized.path.MAX_HESSIAN_COLUMNS", 60)
    data = panel(features=200)
    fit = lm.penalized_cox("feature + age", data, l1_ratio=0.05, n_penalties=11)
    assert fit.path["n_selected"].max() > 60
    assert_optimal(fit, rows_of(data), data.features, 0.05)


def test_repeated_and_constant_features():
    data = panel(features=3)
    values = data.read_features(data.features)
    data = data.with_features(["a", "b", "c", "twin", "flat"], np.vstack([values, values[0], 0 * values[0] + 0.1]))
    fit = lm.penalized_cox("feature + age", data)
    assert_optimal(fit, rows_of(data), data.features[:4], 1)
    assert not fit.coefficient_path.loc["flat"].any()
    assert "flat" in fit.notes[0]


def test_the_path_starts_where_the_first_feature_enters():
    data = panel()
    fit = lm.penalized_cox("feature + age", data)
    largest = fit.path["penalty"][0]
    assert (fit.selected(largest), fit.selected(0.999 * largest)) == ([], ["f0000"])
    assert fit.at(largest).loc["age", "estimate"] == pytest.approx(lm.cox("age", data).coefficients["estimate"].iloc[0])


@pytest.mark.parametrize("penalty", [0, 1e-10])
@pytest.mark.parametrize(
    "formula",
    [
        "value(feature, lag=1) + age + strata(sex) + offset(bmi / 50)",
        "value(feature, lag=2, early='zero') + ns(age, df=3)",
        "area(feature) + slope(feature)",
        "feature + age:log(time)",
    ],
)
def test_no_penalty_gives_the_plain_fit(formula, penalty):
    data = panel(features=3, max_entry=2, missing=0.1)
    fit, plain = lm.penalized_cox(formula, data, penalties=penalty), lm.cox(formula, data)
    error = (fit.coefficients["estimate"] - plain.coefficients["estimate"]) / plain.coefficients["std_error"]
    assert error.abs().max(skipna=False) < 1e-3
    assert fit.path["loglik"][0] == pytest.approx(plain.loglik, abs=1e-4)
    assert (fit.n_subjects, fit.n_events) == (plain.n_subjects, plain.n_events)


@pytest.mark.parametrize("case", GLMNET["cases"], ids=lambda case: f"{case['l1_ratio']}-{case['ties']}")
def test_glmnet_agrees(case):
    rows = lm.datasets.pbcseq().start_stop(GLMNET["markers"])
    fit = lm.penalized_cox(
        "Surv(start, stop, event) ~ log(feature) + age" + " + strata(female)" * case["stratified"],
        rows,
        features=GLMNET["markers"],
        penalties=GLMNET["penalties"],
        weights=1 + rows["id"].to_numpy() % 3 if case["weighted"] else None,
        **{name: case[name] for name in ("l1_ratio", "ties", "standardize")},
    )
    np.testing.assert_allclose(fit.coefficient_path, case["beta"], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("link", ["value(feature, lag=1)", "value(feature, lag=2, early='zero')", "area(feature)"])
@pytest.mark.parametrize("max_entry", [0, 2])
def test_units_and_origin_of_a_feature_do_not_matter(link, max_entry):
    data = panel(features=4, max_entry=max_entry)
    moved = data.with_features(data.features, data.read_features(data.features) * 1000 + 1e6)
    first, second = (lm.penalized_cox(f"{link} + age", each, n_penalties=8, min_ratio=0.05) for each in (data, moved))
    pd.testing.assert_frame_equal(first.path, second.path, rtol=1e-5)
    np.testing.assert_allclose(first.coefficient_path[:4], second.coefficient_path[:4] * 1000, atol=1e-4)


def test_waits_for_first_values_are_counted_once():
    data = panel(missing=0.2)
    fit = lm.penalized_cox("feature", data, n_penalties=2)
    (lost,) = fit.left_out.query("what == 'events'")["count"]
    assert 0 < lost == data.cause.sum() - fit.n_events


def test_a_table_gives_the_cohorts_path():
    data = panel(features=3)
    expected = lm.penalized_cox("feature + age", data).coefficient_path
    formula = "Surv(start, stop, event) ~ f0000 + f0001 + f0002 + age"
    fit = lm.penalized_cox(formula, rows_of(data).sample(frac=1, random_state=1), unpenalized="age", id="id")
    np.testing.assert_allclose(fit.coefficient_path, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("feature", {"l1_ratio": 1.5}, "l1_ratio"),
        ("feature", {"penalties": [0.1, -1]}, "negative"),
        ("feature", {"penalties": 0.1, "n_penalties": 5}, "not both"),
        ("feature", {"min_ratio": 1}, "between 0 and 1"),
        ("feature", {"n_penalties": 0}, "whole number"),
        ("feature", {"folds": 1}, "folds=1"),
        ("feature", {"folds": "sx"}, "Did you mean 'sex'"),
        ("age + sex", {"unpenalized": ["agee"]}, "Did you mean 'age'"),
        ("age", {"unpenalized": ["age"]}, "No term is left"),
        ("feature + age + I(2 * age)", {}, "collinear"),
        ("feature + I(2 * f0000)", {"features": ["f0000"], "penalties": 0}, "collinear"),
        ("I(0 * feature)", {}, "constant"),
    ],
)
def test_bad_requests_are_refused(formula, options, message):
    with pytest.raises(lm.LagmarkError, match=message):
        lm.penalized_cox(formula, panel(), **options)
