"""Each row of a Cox scan is the single fit of that feature."""

import numpy as np
import pandas as pd
import pytest
from scan.scan_cases import cohort, tables
from scipy import stats

import lagmark as lm
from lagmark.models.cox.scan.scanner import CoxScanner

COHORTS = {
    "plain": {},
    "delayed entry": {"entry": True},
    "late results": {"available": "known"},
    "replicates": {"duplicates": "median", "available": "known", "entry": True},
}
TOGETHER = [
    ("feature", {}),
    ("age + value(log(feature), lag=2) + site", {"ties": "breslow"}),
    ("value(scale(feature), lag=1.5) + scale(age) + strata(site)", {"weights": "copies", "robust": False}),
    ("value(feature, lag=3, early='zero') + age", {}),
    ("value(feature, lag=3, early='zero') + age", {"invariant": False}),
    ("observed(feature / age) + value(dose, lag=1, expires=4) + offset(age / 50)", {}),
    ("feature + age:cut(time, [5]) + strata(dose > 0)", {}),
    ("baseline(feature) + age", {}),
]
ONE_BY_ONE = [
    ("slope(feature) + age", {}),
    ("area(feature, window=4) + age", {}),
    ("value(feature, expires=3) + age", {}),
    ("feature + ns(age, df=3)", {}),
    ("feature + age:log(time)", {}),
    ("feature * site", {}),
    ("ns(feature, df=2) + age", {}),
    ("feature + age", {"cluster": "family"}),
    ("feature + age", {"weights": "share"}),
]


@pytest.fixture
def single_fits(monkeypatch):
    """The features that a scan hands to the single fit."""
    handed, fit_alone = [], CoxScanner._fit_alone

    def recorded(self, name, *arguments):
        handed.append(name)
        return fit_alone(self, name, *arguments)

    monkeypatch.setattr(CoxScanner, "_fit_alone", recorded)
    return handed


def one_by_one(monkeypatch, *arguments, **options):
    with monkeypatch.context() as patch:
        patch.setattr("lagmark.models.cox.scan.scanner.plain_link", lambda formula: None)
        return lm.scan(*arguments, **options).table


def assert_rows_are_single_fits(formula, data, options):
    table = lm.scan(formula, data, **options).table
    assert (table["status"] == "ok").all()
    for row in table.itertuples():
        fit = lm.cox(formula, data, features=[row.feature], **options)
        term = next(term for term in fit.coefficients.index if row.feature in term)
        expected = [*fit.coefficients.loc[term, ["estimate", "std_error", "p_value"]], fit.standardised.loc[term, "sd"]]
        assert [row.estimate, row.std_error, row.p_wald, row.sd] == pytest.approx(expected, rel=2e-6)
        assert (row.n_subjects, row.n_events) == (fit.n_subjects, fit.n_events)
    return table


@pytest.mark.parametrize("shape", COHORTS)
@pytest.mark.parametrize(("formula", "options"), TOGETHER)
def test_features_fitted_together_equal_single_fits(shape, formula, options, single_fits, monkeypatch):
    data = cohort(features=3, **COHORTS[shape])
    table = assert_rows_are_single_fits(formula, data, options)
    assert not single_fits
    pd.testing.assert_frame_equal(table, one_by_one(monkeypatch, formula, data, **options), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("formula", "options"), ONE_BY_ONE)
def test_other_models_equal_single_fits(formula, options):
    assert_rows_are_single_fits(formula, cohort(features=2), options)


@pytest.mark.parametrize("formula", ["value(feature, lag=3) + age", "baseline(feature)"])
def test_a_later_sample_stands_in_for_a_missing_baseline(formula):
    assert_rows_are_single_fits(formula, cohort(features=3, baseline_within=2.5), {})


@pytest.mark.parametrize("shape", COHORTS)
@pytest.mark.parametrize("early", ["carry", "zero"])
def test_lags_share_their_events(shape, early, single_fits, monkeypatch):
    formula, data = f"value(feature, early='{early}') + age", cohort(1, features=3, **COHORTS[shape])
    table = lm.scan(formula, data, lags=[0, 2.5, 4]).table
    assert len(single_fits) <= (early == "zero")  # One feature may have no event before a lag.
    assert (table.groupby("feature")["n_events"].nunique() == 1).all()
    pd.testing.assert_frame_equal(table, one_by_one(monkeypatch, formula, data, lags=[0, 2.5, 4]), rtol=1e-5, atol=1e-6)


def test_the_null_model_is_fitted_on_the_features_own_rows():
    data = cohort(2)
    for row in lm.scan("value(feature, lag=1) + age", data).table.itertuples():
        rows = data.start_stop([row.feature], lag=1)
        full, null = (lm.cox(f"Surv(start, stop, event) ~ age{more}", rows) for more in (f" + {row.feature}", ""))
        assert row.chisq == pytest.approx(2 * (full.loglik - null.loglik), abs=1e-6)
        assert row.p_value == pytest.approx(stats.chi2.sf(row.chisq, 1))
        assert row.n_samples == rows[row.feature].nunique()


def test_all_of_a_features_terms_are_tested():
    data = cohort(features=1)
    (row,) = lm.scan("feature * site", data).table.itertuples()
    rows = data.start_stop(["m0"])
    full, null = (lm.cox(f"Surv(start, stop, event) ~ {terms}", rows) for terms in ("m0 * site", "site"))
    assert (row.df, row.chisq) == (3, pytest.approx(2 * (full.loglik - null.loglik)))


def test_sampling_weights_do_not_inflate_the_test():
    people, assays = tables()
    small, large = (
        lm.scan("feature", lm.Cohort(people.assign(share=people["share"] * factor), assays), weights="share").table
        for factor in (1, 100)
    )
    np.testing.assert_allclose(small["p_value"], large["p_value"], rtol=1e-6)


@pytest.mark.parametrize("formula", ["value(feature, lag=2)", "value(feature, lag=2, early='zero')"])
def test_units_and_origin_of_a_feature_do_not_matter(formula):
    people, assays = tables(entry=True)
    assays = assays.assign(large=assays["m1"] * 1e9, small=assays["m1"] * 1e-9, shifted=assays["m1"] + 1e6)
    data = lm.Cohort(people, assays, entry="entry")
    table = lm.scan(f"{formula} + age", data, features=["m1", "large", "small", "shifted"]).table
    for column in ("z", "chisq", "hr_per_sd"):
        np.testing.assert_allclose(table[column], table[column][0], rtol=1e-6)


def test_a_feature_that_starts_at_zero_for_everyone(single_fits):
    people, assays = tables()
    assays["change"] = assays["m0"].where(assays["id"].duplicated(), 0.0)
    assert_rows_are_single_fits("feature + age", lm.Cohort(people, assays, features=["change"]), {})
    assert not single_fits


def test_extreme_and_sparse_features_equal_single_fits(monkeypatch):
    people, assays = tables(3)
    rng, size = np.random.default_rng(3), len(assays)
    panel = {f"tail{place}": np.exp(place / 2 * rng.normal(size=size)) for place in range(1, 14)}
    panel |= {f"rare{place}": rng.binomial(1, place / 300, size) * 1.0 for place in range(1, 14)}
    panel |= {f"few{place}": assays["m0"].where(rng.random(size) < place / 250) for place in range(1, 14)}
    panel |= {f"spike{power}": assays["m0"].mask(assays.index == 8, 10.0**power) for power in (2, 4, 8, 200)}
    data = lm.Cohort(people, assays.assign(**panel), features=list(panel))
    formula = "feature + age + site"
    table = lm.scan(formula, data).table
    assert {"ok", "separation"} <= set(table["status"])
    pd.testing.assert_frame_equal(table, one_by_one(monkeypatch, formula, data), rtol=1e-5, atol=1e-6)


def test_each_cause_has_its_own_rows():
    people, assays = tables()
    people["event"] *= 1 + people["id"] % 2
    data = lm.Cohort(people, assays, event_values={"relapse": 1, "death": 2}, features=["m0", "m1"])
    assert_rows_are_single_fits("feature + age", data, {"cause": "death"})
    hits = lm.scan("feature + age", data, lags=[0, 1])
    for cause in data.causes:
        alone = lm.scan("feature + age", data, lags=[0, 1], cause=cause).table.drop(columns="q_value")
        rows = hits.table[hits.table["cause"] == cause].reset_index(drop=True)
        pd.testing.assert_frame_equal(rows[alone.columns], alone)
    least = hits.table.groupby("feature")["p_value"].min()
    np.testing.assert_allclose(hits.by_feature["p_value"], np.minimum(4 * least, 1))
    assert hits.fit("m0", lag=0).coefficients["estimate"].iloc[2] == pytest.approx(hits.table["estimate"][1])
    assert hits.plot_lags().axes[0].get_yticklabels()[0].get_text().startswith(("relapse: m", "death: m"))


def test_a_row_does_not_depend_on_the_other_features():
    data = cohort(features=40)
    whole = lm.scan("feature + age", data).table.set_index("feature").drop(columns="q_value")
    some = lm.scan("feature + age", data, features=["m33", "m2"]).table.set_index("feature").drop(columns="q_value")
    pd.testing.assert_frame_equal(some, whole.loc[["m33", "m2"]], check_exact=True)


def test_null_features_give_uniform_p_values():
    table = lm.scan("value(feature, lag=1) + age + sex", lm.simulate(300, features=5001, missing=0.1)).table[1:]
    assert (table["status"] == "ok").all()
    assert 0.04 <= (table["p_value"] < 0.05).mean() <= 0.07
    assert (table["p_value"] < 0.001).sum() <= 15
