"""Comparing fits, and comparing subjects."""

import numpy as np
import pytest
from scipy import stats

import lagmark as lm


@pytest.fixture(scope="module")
def cohort():
    return lm.datasets.pbcseq()


def test_nested_fits_are_tested_however_they_are_spelt_or_ordered(cohort):
    formulas = ["age + value(log(bili), lag=0) + albumin", "log(bili)", "log(bili) + age", "albumin + trt"]
    fits = [lm.cox(formula, cohort) for formula in formulas]
    table = lm.compare(*fits)
    assert table["against"].fillna(0).tolist() == [3, 0, 2, 0]
    assert table.loc[1, "p_value"] == pytest.approx(stats.chi2.sf(2 * (fits[0].loglik - fits[2].loglik), 1))
    np.testing.assert_allclose(table["aic"], [2 * len(fit.coefficients) - 2 * fit.loglik for fit in fits])
    np.testing.assert_allclose(table["bic"], [np.log(140) * len(fit.coefficients) - 2 * fit.loglik for fit in fits])


@pytest.mark.parametrize(
    ("formula", "options", "df"),
    [
        ("value(log(bili)) + slope(log(bili))", {}, 1),
        ("value(log(bili))", {"markers": "log(bili) ~ time + trt + age + (time | id)"}, 2),
        ("value(log(bili), lag=1) + age", {}, None),
        ("value(log(bili)) + age", {"knots": [1, 2, 3, 4, 5]}, None),
        ("value(log(bili)) + age", {"robust": True}, None),
    ],
)
def test_only_nested_joint_fits_are_tested(cohort, formula, options, df):
    line = {"markers": "log(bili) ~ time + (time | id)"}
    row = lm.compare(lm.joint("value(log(bili))", cohort, **line), lm.joint(formula, cohort, **line | options)).loc[2]
    assert row["df"] == df if df else np.isnan(row["p_value"])


def test_default_joint_fits_are_compared_in_their_hazards_alone(tmp_path):
    """Sex moves the marker, and here has nothing to do with the hazard."""
    subjects, assays = lm.datasets.simulate_tables(600)
    subjects["sex"] = subjects["id"] % 2
    noise = lm.datasets.simulate_tables(600, features=2)[1]["f0001"]
    cohort = lm.Cohort(subjects, assays.assign(f0001=noise + 2 * (assays["id"] % 2)))
    fits = [lm.joint(f"value(f0001) + {terms}", cohort) for terms in ("age", "sex + age", "age + sex")]
    table = lm.compare(*fits)
    assert table.loc[2, "df"] == 1
    assert table.loc[2, "p_value"] == pytest.approx(fits[1].coefficients.loc["sex", "p_value"], rel=0.1)
    assert table["note"].str.contains("refitted").tolist() == [True, False, False]
    saved = lm.compare(*(lm.load(fit.save(tmp_path / "model")) for fit in fits[:2])).loc[2]
    assert saved["df"] == 3
    assert "markers' models and of the hazard together" in saved["note"]


def test_a_test_of_a_variance_is_marked_conservative(cohort):
    fits = [lm.joint("value(albumin)", cohort, markers=f"albumin ~ time + ({shape} | id)") for shape in ("1", "time")]
    assert "conservative" in lm.compare(*fits).loc[2, "note"]


def test_fits_that_do_not_compare_are_refused(cohort):
    cox, joint = lm.cox("bili", cohort), lm.joint("value(bili)", cohort)
    for fits, message in (
        ((cox, joint), "partial likelihood"),
        ((cox, lm.cox("bili + chol", cohort)), "same subjects"),
        ((cox, lm.cox("bili + strata(female)", cohort)), "strata"),
        ((cox, lm.cox("bili + age", cohort, ties="breslow")), "ties"),
        ((cox, lm.cox("bili + age", cohort, max_iter=0)), "not converged"),
        ((joint, lm.joint("value(log(bili))", cohort)), "marker values"),
        ((joint, lm.joint("value(bili)", cohort, washout=1)), "marker values"),
        ((joint, lm.joint("value(bili)", cohort, ridge=1)), "penalised"),
        ((cox,), "at least two"),
        (([cox, cox],), "one to an argument"),
    ):
        with pytest.raises(lm.LagmarkError, match=message):
            lm.compare(*fits)


def test_a_cox_hazard_ratio_is_the_ratio_of_risk_set_probabilities(cohort):
    fit = lm.cox("value(log(bili), lag=1) + age + offset(female / 2)", cohort)
    table, at_risk = fit.hazard_ratio(2, 7, time="5y"), fit.risk_set(5).set_index("id")
    assert table.loc["total", "hazard_ratio"] == pytest.approx(at_risk["probability"][2] / at_risk["probability"][7])
    difference = (at_risk.loc[2] - at_risk.loc[7])[fit.coefficients.index].to_numpy(float)
    assert table.loc["markers", "estimate"] == pytest.approx(difference[0] * fit.result.estimate[0])
    assert table.loc["total", "std_error"] ** 2 == pytest.approx(difference @ fit.vcov.to_numpy() @ difference)


def test_each_cause_has_its_own_ratio():
    cohort = lm.datasets.pbcseq(event="cause", event_values={"death": "death", "transplant": "transplant"})
    for fit in (lm.cox("log(bili) + age", cohort), lm.joint("value(log(bili)) + age", cohort)):
        older = cohort.subjects["age"][1] - cohort.subjects["age"][6]
        ratio = fit.hazard_ratio(2, 7, 5).loc["transplant: covariates", "estimate"]
        assert ratio == pytest.approx(older * fit.coefficients.loc["transplant: age", "estimate"])


@pytest.mark.parametrize("estimator", [lm.cox, lm.joint])
def test_subjects_in_different_strata_are_refused(cohort, estimator):
    with pytest.raises(lm.LagmarkError, match="different strata"):
        estimator("value(log(bili)) + strata(female)", cohort).hazard_ratio(2, 3, time=1)
