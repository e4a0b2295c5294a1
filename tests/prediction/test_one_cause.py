"""A fit to one cause predicts that cause's cumulative incidence."""

import numpy as np
import pandas as pd
import pytest

import lagmark as lm

FORMULA, CAUSES = "value(log(bili)) + age", {"death": "death", "transplant": "transplant"}
RISKS = ["risk", "risk_low", "risk_high"]
ESTIMATORS = {
    "cox": lm.cox,
    "joint": lm.joint,
    "landmark": lambda *given, **options: lm.landmark_cox(*given, 2, **options),
}


@pytest.mark.parametrize("cause", CAUSES)
@pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)
def test_its_risks_file_and_accuracy_are_those_of_a_fit_to_every_cause(estimator, cause, two_causes, tmp_path):
    one, both = estimator(FORMULA, two_causes, cause=cause), estimator(FORMULA, two_causes)
    found, loaded = one.predict(two_causes, 2, 8), lm.load(one.save(tmp_path / "model"))
    np.testing.assert_allclose(
        found[RISKS], both.predict(two_causes, 2, 8).query(f"cause == {cause!r}")[RISKS], atol=1e-4
    )
    pd.testing.assert_frame_equal(loaded.predict(two_causes, 2, 8), found)
    pd.testing.assert_frame_equal(loaded.coefficients, one.coefficients)
    table, expected = (each.accuracy(two_causes, 2, 8).table.query(f"cause == {cause!r}") for each in (loaded, both))
    np.testing.assert_allclose(table["estimate"], expected["estimate"], atol=1e-3)
    assert set(one.accuracy(landmark=2, within=8, folds=3).table["cause"]) == {cause}
    assert len(one.plot_prediction(two_causes, 2, 2).axes[-1].lines) == 1


def test_the_mean_risk_is_the_aalen_johansen_estimate(two_causes):
    free, incidence = 1.0, 0.0
    for time in np.unique(two_causes.exit[two_causes.exit <= 10]):
        causes, at_risk = two_causes.cause[two_causes.exit == time], np.count_nonzero(two_causes.exit >= time)
        incidence += free * np.count_nonzero(causes == 2) / at_risk
        free *= 1 - np.count_nonzero(causes) / at_risk
    fit = lm.cox("trt", two_causes, cause="transplant")
    assert fit.predict(two_causes, 0, 10)["risk"].mean() == pytest.approx(incidence, abs=0.003)


def test_a_ready_made_table_predicts_the_incidence_too(tables, two_causes):
    fit = lm.cox("Surv(exit, cause) ~ age", tables[0], event_values=CAUSES, cause="transplant")
    expected = lm.cox("age", two_causes, cause="transplant").predict(two_causes, 0, 10)
    np.testing.assert_allclose(fit.predict(two_causes, 0, 10)[RISKS], expected[RISKS])


@pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)
def test_a_cause_that_never_occurs_among_those_fitted_does_not_compete(estimator, tables):
    subjects, assays = tables
    subjects.loc[subjects["cause"] == "transplant", "age"] = np.nan
    cohort, plain = lm.Cohort(subjects, assays, event="cause", event_values=CAUSES), lm.Cohort(subjects, assays)
    found = estimator(FORMULA, cohort, cause="death").predict(cohort, 2, 3)
    np.testing.assert_allclose(found[RISKS], estimator(FORMULA, plain).predict(plain, 2, 3)[RISKS], rtol=1e-6)


def test_competing_causes_that_cannot_be_fitted_are_a_refusal(tables):
    subjects, assays = tables
    subjects["listed"] = ((subjects["cause"] == "transplant") | (subjects["id"] % 2 == 0)) * 1
    cohort = lm.Cohort(subjects, assays, event="cause", event_values=CAUSES)
    with pytest.raises(lm.LagmarkError, match="risk of death depends on the competing causes"):
        lm.cox("listed", cohort, cause="death").predict(cohort, 0, 5)
