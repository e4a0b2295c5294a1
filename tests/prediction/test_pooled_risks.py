"""Risks from the pooled baseline hazard, against those from a jump at every event and against plain integration."""

import json

import numpy as np
import pytest
from scipy.integrate import quad

import lagmark as lm
from lagmark.models.cox.forecast import CoxForecaster


def moves(make, cohort, monkeypatch, landmarks=(0, 1.3, 2.9)):
    """How far pooling, and knots at nobody's value, move each risk, in standard errors."""
    few = cohort.take(np.arange(60))
    pooled = make().predict(few, list(landmarks), [1.1, 2.5, 4.2])
    monkeypatch.setattr(CoxForecaster, "of", lambda fitted: CoxForecaster.exact(fitted.model))
    monkeypatch.setattr("lagmark.api.predict.learns_knots", lambda formula: False)
    exact = make().predict(few, list(landmarks), [1.1, 2.5, 4.2])
    width = exact["risk_high"] - exact["risk_low"]
    assert ((pooled["risk_high"] - pooled["risk_low"]) / width).median() == pytest.approx(1, abs=0.03)
    return (pooled["risk"] - exact["risk"]).abs() / (width / 3.92)


@pytest.mark.parametrize(
    "terms",
    [
        "m + age",
        "ns(m, 3) + bs(age, 5)",
        "area(m)",
        "value(m, lag=0.7, early='zero')",
        "m + m:log(time)",
        "m + year:cut(time, [2.2])",
        "m + year + I(year * log(time))",
        "m + offset(year * time / 100)",
        "m + group + group:time + C(sex):time",
        "m + strata(group) + strata(cut(time, [2]))",
    ],
)
def test_risks_move_by_well_under_their_standard_error_wherever_a_covariate_s_zero_lies(terms, monkeypatch):
    subjects, assays = lm.datasets.simulate_tables(1_500, alpha=0.5)
    subjects = subjects.assign(year=subjects["age"] + 1950, group=np.where(subjects["id"] % 2, "a", "b"))
    cohort = lm.Cohort(subjects, assays.assign(m=assays["f0000"] + 100))
    found = moves(lambda: lm.cox(terms, cohort), cohort, monkeypatch)
    assert found.median() < 0.2
    assert found.max() < 0.6


def test_a_stratum_with_few_events_of_a_cause_still_predicts(two_causes, monkeypatch):
    found = moves(lambda: lm.cox("log(bili) + age + strata(female)", two_causes), two_causes, monkeypatch)
    assert found.median() < 0.3
    assert found.quantile(0.95) < 1


def test_events_found_at_yearly_visits_keep_their_jumps(monkeypatch):
    subjects, assays = lm.datasets.simulate_tables(3_000)
    cohort = lm.Cohort(subjects.assign(exit=np.ceil(subjects["exit"])), assays)
    assert moves(lambda: lm.cox("f0000 + age", cohort), cohort, monkeypatch).max() < 1e-6


def test_a_risk_is_the_integral_of_the_stored_hazard(pbc, tmp_path):
    fit = lm.cox("age + strata(trt)", pbc)
    periods = json.loads(fit.save(tmp_path / "model").read_text())["content"]["model"]["periods"]
    start, stop, slope, group = (np.array(periods[key]) for key in ("start", "time", "slope", "group"))

    def hazard(time, subject):
        place, size = (time - start) / (stop - start), np.exp(fit.result.estimate * subject.age + periods["log_jump"])
        inside = (place > 0) & (place <= 1) & (group == subject.trt)
        return (size / (stop - start) * (1 + slope * (2 * place - 1))) @ inside

    found = fit.predict(pbc.take(np.arange(6)), [0, 2.31], [0.01, 0.77, 6, 30]).merge(pbc.subjects, on="id")
    for row in found.itertuples():
        total = quad(hazard, row.landmark, row.horizon, args=(row,), points=[*start, *stop], limit=200)[0]
        assert row.risk == pytest.approx(1 - np.exp(-total), rel=1e-9)


def test_a_spline_fit_keeps_r_s_knots(pbc):
    """The estimates of coxph(Surv(exit, event) ~ ns(age, df = 3)), from survival 3.8.12."""
    fit = lm.cox("ns(age, df=3)", pbc)
    fit.predict(pbc, 1, 1)
    np.testing.assert_allclose(fit.coefficients["estimate"], [1.1476611, 2.7798282, 2.0461975], rtol=1e-6)


def test_the_order_of_a_table_s_rows_does_not_matter(pbc):
    rows = pbc.start_stop(["bili"])
    fits = [lm.cox("Surv(start, stop, event) ~ log(bili) + strata(trt)", each, id="id") for each in (rows, rows[::-1])]
    np.testing.assert_allclose(*(fit.predict(pbc, 1, 12)["risk"] for fit in fits), rtol=1e-6)
