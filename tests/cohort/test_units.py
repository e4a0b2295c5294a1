"""Results, or times, in two units are never fitted as if in one."""

import numpy as np
import pandas as pd
import pytest

import lagmark as lm

SUBJECTS, ASSAYS = lm.datasets.simulate_tables(200, features=2, alpha=0.8)
LONG = ASSAYS.melt(["id", "time"], var_name="feature")
OTHER = (LONG["id"] % 2 == 1) & (LONG["feature"] == "f0000")
TWO_UNITS = np.where(OTHER, "mg/dL", "mg/L")


def cohort_of(value="value", options=None, **columns):
    table = LONG.rename(columns={"value": value}).assign(**columns)
    return lm.Cohort(SUBJECTS, lm.assays.long(table, value=value), **options or {})


@pytest.mark.parametrize(
    ("value", "name"),
    [
        *(("value", name) for name in ("unit", "Units", "UOM", "valueuom", "Result Unit", "Einheit", "scale")),
        ("value", "unit_source_value"),
        ("AVAL", "AVALU"),
        ("AVAL", "LBSTRESU"),
        ("LBSTRESN", "LBSTRESU"),
        ("LBORRES", "LBORRESU"),
    ],
)
def test_a_feature_in_two_units_is_refused_and_the_others_are_not(value, name):
    cohort = cohort_of(value, **{name: TWO_UNITS})
    with pytest.raises(lm.LagmarkError, match=rf"'f0000' has results in mg/L, mg/dL.*'{name}'.*same_units="):
        lm.cox("f0000", cohort)
    assert lm.cox("f0001", cohort).converged


@pytest.mark.parametrize(
    ("value", "columns"),
    [
        *(
            ("value", {"unit": np.where(OTHER, *pair)})
            for pair in [("mg/l", "MG/L "), ("µg/L", "ng/mL"), ("10^9/L", "K/uL"), ("U/L", "IU/L"), ("g/L", None)]
        ),
        ("value", {"unit": np.where(OTHER, "ICU", "ward")}),
        ("value", {"unit": np.where(LONG["feature"] == "f0000", "mg/L", "%")}),
        ("value", {"flag": np.where(OTHER, "L", "H"), "dose": 1, "dose_unit": TWO_UNITS}),
        ("value", {"arm": np.where(OTHER, "10 mg/kg", "20 mg/kg"), "normal": np.where(OTHER, "1-5 g/L", "2-6 g/L")}),
        ("value", {"immunity_measure": OTHER * 1.0, "side": np.where(OTHER, "R/L", "L/R")}),
        ("value", {"original_unit": TWO_UNITS, "unit": "mg/L"}),
        ("AVAL", {"LBORRESU": TWO_UNITS, "LBSTRESU": "mg/L"}),
        ("result_si", {"unit": TWO_UNITS, "unit_si": "mg/L"}),
    ],
)
def test_one_unit_fits(value, columns):
    assert lm.cox("f0000", cohort_of(value, **columns)).converged


@pytest.mark.parametrize("model", ["cox", "joint"])
def test_in_a_scan_it_is_a_status_until_the_user_decides(model):
    for options, status in (({}, "mixed_units"), ({"same_units": "f0000"}, "ok")):
        scan = lm.scan("value(feature)", cohort_of(options=options, unit=TWO_UNITS), model, progress=False)
        assert scan.table["status"].tolist() == [status, "ok"]
    assert cohort_of(unit=TWO_UNITS).audit().table.loc[0, "check"] == "mixed units"


def test_wide_tables_covariates_and_ready_made_rows():
    units = np.where(ASSAYS["id"] % 2, "mg/dL", "µmol/L")
    wide, beside = ASSAYS.assign(f0000_unit=units), ASSAYS.assign(unit=units)
    weighed = SUBJECTS.assign(weight=SUBJECTS["age"], weight_unit=np.where(SUBJECTS["id"] % 2, "kg", "lb"))
    rows, on_rows = lm.Cohort(weighed, ASSAYS).start_stop(), "Surv(start, stop, event) ~ weight"
    for formula, data in [
        ("f0000", lm.Cohort(SUBJECTS, wide)),
        ("f0001", lm.Cohort(SUBJECTS, beside)),
        ("f0000", lm.Cohort(wide.merge(SUBJECTS))),
        ("weight", lm.Cohort(weighed, ASSAYS)),
        (on_rows, rows),
    ]:
        with pytest.raises(lm.LagmarkError, match="same_units="):
            lm.cox(formula, data)
    assert lm.cox("f0001", lm.Cohort(SUBJECTS, wide)).converged
    assert lm.cox(on_rows, rows, same_units=["weight"]).converged


DAYS_IN = {"hours": 1 / 24, "days": 1, "weeks": 7, "months": 365.25 / 12, "years": 365.25}
PAIRS = [("days", "years"), ("months", "years"), ("days", "weeks"), ("weeks", "months"), ("hours", "days")]


@pytest.mark.parametrize(("sampled", "followed"), [*PAIRS, *(pair[::-1] for pair in PAIRS)])
def test_samples_timed_in_another_unit_are_refused_until_it_is_given(sampled, followed):
    assays = ASSAYS.assign(time=ASSAYS["time"] * DAYS_IN[followed] / DAYS_IN[sampled])
    with pytest.raises(lm.LagmarkError, match=r"in different units.*time_unit=.*sample_time_unit="):
        lm.Cohort(SUBJECTS, assays)
    converted = lm.Cohort(SUBJECTS, assays, time_unit=followed, sample_time_unit=sampled)
    np.testing.assert_allclose(converted.samples.time, ASSAYS["time"])
    as_given = lm.Cohort(SUBJECTS, assays, time_unit=followed, sample_time_unit=followed)
    assert set(as_given.samples.time) <= set(assays["time"])


def test_frequent_samples_of_which_many_come_before_exit():
    daily = SUBJECTS.merge(pd.DataFrame({"time": np.arange(0, 10, 0.05)}), "cross").query("time < exit")
    with pytest.raises(lm.LagmarkError, match="different units"):
        lm.Cohort(SUBJECTS, daily[["id"]].assign(time=daily["time"] * 4.35))


@pytest.mark.parametrize(
    ("subjects", "assays"),
    [
        (SUBJECTS.assign(exit=SUBJECTS["exit"] * np.where(SUBJECTS["event"], 0.05, 1)), ASSAYS),
        (SUBJECTS.assign(exit=np.where(SUBJECTS.index > 5, 0.3, SUBJECTS["exit"]), event=SUBJECTS.index > 5), ASSAYS),
        (SUBJECTS.assign(exit=SUBJECTS["exit"].clip(upper=2.5), event=SUBJECTS["exit"] < 2.5), ASSAYS),
        (SUBJECTS.assign(exit=SUBJECTS["exit"].to_numpy()[::-1] + 1), ASSAYS.assign(time=ASSAYS["time"] / 500)),
    ],
    ids=["a non-fatal event", "that nearly everyone has early", "follow-up cut short", "samples in the first week"],
)
def test_samples_may_outlast_follow_up_or_end_early(subjects, assays):
    assert lm.Cohort(subjects, assays).n_subjects == len(subjects)


def test_sample_time_unit_is_never_ignored():
    with pytest.raises(lm.LagmarkError, match="needs time_unit="):
        lm.Cohort(SUBJECTS, ASSAYS, sample_time_unit="days")
    elapsed = ASSAYS.assign(time=pd.to_timedelta(ASSAYS["time"], "D"))
    with pytest.raises(lm.LagmarkError, match="is for numbers"):
        lm.Cohort(SUBJECTS, elapsed, time_unit="days", sample_time_unit="hours")


@pytest.mark.parametrize("estimator", [lm.cox, lm.joint, lm.penalized_cox])
def test_the_audit_s_serious_findings_stand_beside_the_estimate(estimator):
    assert not any("audit" in note for note in estimator("value(f0000) + age", lm.Cohort(SUBJECTS, ASSAYS)).notes)
    slipped = lm.Cohort(SUBJECTS.assign(age=SUBJECTS["age"].mask(SUBJECTS.index == 3, 640)), ASSAYS)
    assert "implausible values (1). Values of age" in " ".join(
        estimator("value(f0000) + age", slipped).summary().split()
    )
    assert not any("audit" in note for note in estimator("value(f0000)", slipped).notes)


def test_findings_beside_a_scan_and_a_fit_to_rows():
    assert any("visits before events" in note for note in lm.scan("value(feature)", lm.datasets.pbcseq()).notes)
    slipped = SUBJECTS.assign(age=SUBJECTS["age"].mask(SUBJECTS.index == 3, 640))
    assert any("Values of age" in note for note in lm.cox("Surv(exit, event) ~ age", slipped).notes)
