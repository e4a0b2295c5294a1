"""What every entry point and every fit has in common."""

import copy
import json
import pickle

import pandas as pd
import pytest

import lagmark as lm

FORMULA = "value(f0000, lag=1) + area(f0000):log(time) + age"


@pytest.fixture(scope="module")
def cohort():
    return lm.simulate(200, features=2)


FITS = {
    "cox": lambda cohort: lm.cox(FORMULA, cohort),
    "table": lambda cohort: lm.cox("Surv(start, stop, event) ~ f0000", cohort.start_stop(), id="id"),
    "joint": lambda cohort: lm.joint(FORMULA, cohort, baseline_hazard="weibull"),
    "landmark": lambda cohort: lm.landmark_cox("f0000 + age", cohort, 2),
}


@pytest.mark.parametrize("kind", FITS)
def test_a_fit_can_be_sent_to_another_process(cohort, kind):
    fit = FITS[kind](cohort)
    assert json.loads(json.dumps([fit.converged, fit.n_events, fit.n_subjects, fit.loglik]))[0] is True
    risks = None if kind == "table" else fit.predict(cohort, landmark=2, within=3)
    for twin in (pickle.loads(pickle.dumps(fit)), copy.deepcopy(fit)):
        pd.testing.assert_series_equal(twin.residuals("martingale"), fit.residuals("martingale"))
        if risks is not None:
            pd.testing.assert_frame_equal(twin.predict(cohort, landmark=2, within=3), risks)


@pytest.mark.parametrize(
    ("call", "nearest"),
    [
        (lambda cohort: lm.cox("age", cohort, tie="efron"), "ties"),
        (lambda cohort: lm.joint(FORMULA, cohort, baseline="weibull"), "baseline_hazard"),
        (lambda cohort: lm.penalized_cox("feature", cohort, l1ratio=1), "l1_ratio"),
        (lambda cohort: lm.Cohort(cohort.subjects, event_value=1), "event_values"),
        (lambda cohort: cohort.start_stop(lags=1), "lag"),
        (lambda cohort: lm.cox("f0000", cohort).lag_profile(lag=[0, 1]), "lags"),
    ],
)
def test_a_misspelt_option_is_given_the_nearest_name(cohort, call, nearest):
    with pytest.raises(lm.LagmarkError, match=f"Did you mean '{nearest}'"):
        call(cohort)


def test_a_joint_fit_says_what_stands_for_a_cox_diagnostic(cohort):
    with pytest.raises(AttributeError, match="coefficient_curve"):
        lm.joint("value(f0000)", cohort).ph_test()


def test_a_table_with_no_id_says_that_rows_are_counted(cohort):
    fits = [lm.cox("Surv(start, stop, event) ~ f0000", cohort.start_stop(), id=id) for id in (False, None)]
    assert ["each row counts as a subject" in fit.summary() for fit in fits] == [True, False]


def test_separation_is_named_however_far_the_search_has_run():
    for seed in range(60):
        subjects, assays = lm.datasets.simulate_tables(200, seed=seed)
        separated = lm.Cohort(subjects, assays.assign(x=subjects["event"].to_numpy()[assays["id"]]))
        with pytest.raises(lm.LagmarkError, match="estimate for x is infinite"):
            lm.cox("x + age", separated)


def test_new_data_may_lack_every_value_of_a_category():
    subjects, assays = lm.datasets.simulate_tables(200)
    plates = assays.assign(plate=assays.index.map(lambda row: "ab"[row % 2]))
    fit = lm.joint("value(f0000)", lm.Cohort(subjects, plates), markers="f0000 ~ time + plate + (time | id)")
    risks = fit.predict(lm.Cohort(subjects, assays.assign(plate=None), exit=None), landmark=1, within=2)
    assert risks["risk"].nunique() == 1
    assert risks["note"].str.contains("no result of f0000").all()
