"""What every model's predict() promises: no look ahead, no silent number, and clear refusals."""

import numpy as np
import pandas as pd
import pytest

import lagmark as lm

RISKS = ["risk", "risk_low", "risk_high"]


def unlabelled(subjects, assays, **options):
    return lm.Cohort(subjects[["id", "trt", "age"]], assays, exit=None, event=None, **options)


def test_unsorted_data_with_no_outcome_and_later_visits(fit, tables, pbc):
    subjects, assays = tables
    later = assays["time"] > 2
    found = fit.predict(unlabelled(subjects, assays[~later]), landmark=2, within=[3, 0, 1])
    assert list(found) == ["id", "landmark", "horizon", "cause", *RISKS, "within", "note"]
    assert found["horizon"].tolist() == [2, 3, 5] * 312
    assert (found.loc[found["within"] == 0, RISKS] == 0).all(axis=None)
    ahead = found[found["within"] > 0]
    assert (
        (ahead["risk_low"] < ahead["risk"]) & (ahead["risk"] <= ahead["risk_high"]) & (ahead["risk_high"] <= 1)
    ).all()

    spoilt = assays.assign(bili=assays["bili"].mask(later, -1.0)).sample(frac=1, random_state=1)
    shuffled = unlabelled(subjects.sample(frac=1, random_state=2), spoilt)
    pd.testing.assert_frame_equal(fit.predict(shuffled, 2, [0, 1, 3]), found, check_exact=True)
    pd.testing.assert_frame_equal(fit.predict(pbc, 2, [0, 1, 3])[RISKS], found[RISKS], check_exact=True)


def test_a_subject_alone_gets_the_risk_that_they_get_among_others(fit, tables, pbc):
    subjects, assays = tables
    alone = fit.predict(unlabelled(subjects[subjects["id"] == 7], assays[assays["id"] == 7]), 2, 3)
    np.testing.assert_allclose(alone[RISKS], fit.predict(pbc, 2, 3).query("id == 7")[RISKS], rtol=1e-6)


def test_batches_change_nothing(fit, pbc, monkeypatch):
    whole = fit.predict(pbc, "last", [1, 2])
    monkeypatch.setattr(type(fit._predictor.forecaster), "batch_size", lambda *_: 100)
    pd.testing.assert_frame_equal(fit.predict(pbc, "last", [1, 2]), whole, rtol=1e-5)


def test_a_result_counts_from_when_it_is_known(fit, tables):
    subjects, assays = tables
    delayed = unlabelled(subjects, assays.assign(known=assays["time"] * 1.2), available="known")
    withheld = unlabelled(subjects, assays[assays["time"] * 1.2 <= 2.5])
    np.testing.assert_allclose(fit.predict(delayed, 2.5, 3)[RISKS], fit.predict(withheld, 2.5, 3)[RISKS])


def test_a_result_at_the_landmark_counts_despite_rounding(fit):
    def risk(time):
        assays = pd.DataFrame({"id": 1, "time": [0, time], "bili": [1.0, 9.0]})
        return fit.predict(unlabelled(pd.DataFrame({"id": [1], "trt": 1, "age": 50}), assays), 0.3, 4)["risk"].item()

    assert risk(0.1 + 0.2) == pytest.approx(risk(0.3))
    assert risk(0.3) > 1.5 * risk(0.3001)


def test_landmarks_as_times_a_column_or_the_last_visit(fit, tables):
    subjects, assays = tables
    last = assays.groupby("id")["time"].max().to_numpy()
    cohort = lm.Cohort(subjects.assign(seen=last, gap=[np.nan, -1, *[2] * 310]), assays, exit=None)
    pd.testing.assert_frame_equal(fit.predict(cohort, "last", 1), fit.predict(cohort, "seen", 1))
    assert fit.predict(cohort, "last", 1)["landmark"].tolist() == last.tolist()
    several, own = fit.predict(cohort, [1, "24mo"], "1y"), fit.predict(cohort, "gap", 1)
    np.testing.assert_allclose(several.query("landmark == 2")["risk"][2:], own["risk"][2:], rtol=1e-6)
    assert own["note"][:2].tolist() == ["the landmark is missing", "the landmark is before the model's origin, 0"]
    assert own[RISKS][:2].isna().all(axis=None)


def test_whoever_cannot_be_predicted_gets_nan_and_a_note(fit, tables):
    subjects, assays = tables
    subjects.loc[0, "age"] = np.nan
    found = fit.predict(unlabelled(subjects, assays[assays["id"] != 2]), 2, [0, 3]).set_index("id")
    assert found.loc[1, RISKS].isna().all(axis=None)
    assert set(found.loc[1, "note"]) == {"age is missing"}
    assert found.loc[2, "risk"].isna().all() == (fit.result.estimator == "cox")
    assert all("no result of log(bili)" in note or "no value at the landmark" in note for note in found.loc[2, "note"])
    assert found.loc[3:, "risk"].notna().all()
    assert set(found.loc[3:, "note"]) == {""}


@pytest.mark.parametrize("method", ["predict", "forecast"])
def test_a_cohort_in_which_nobody_has_a_result_or_a_covariate(fit, tables, method):
    subjects, assays = tables
    few = subjects[:3]
    unsampled = getattr(fit, method)(unlabelled(few, assays[assays["time"] > 1]), 0.5, 1)
    assert unsampled.iloc[:, 4].notna().all() == (fit.result.estimator == "joint")
    assert (unsampled["note"] != "").all()
    assert getattr(fit, method)(unlabelled(few.assign(age=np.nan), assays), 0.5, 1).iloc[:, 4].isna().all()


def test_a_horizon_past_follow_up_is_flagged(fit, pbc):
    found = fit.predict(pbc, 5, [pbc.exit.max() - 5, 10]).query("id == 2")
    assert found["note"].tolist() == ["", "the horizon is past the model's follow-up, which ends at 14.5"]


@pytest.mark.parametrize("estimator", [lm.cox, lm.joint])
def test_causes_add_up_and_grow(estimator, two_causes):
    found = estimator("value(log(bili)) + age", two_causes).predict(two_causes, 1, [0, 1, 5, 12])
    risk = found["risk"].to_numpy().reshape(312, 4, 2)
    assert found["cause"][:2].tolist() == ["death", "transplant"]
    assert (risk[:, 0] == 0).all()
    assert np.diff(risk, axis=1).min() > -1e-6
    assert risk.sum(axis=2).max() <= 1 + 1e-12


def test_the_fits_rules_for_samples_carry_over(tables):
    subjects, assays = tables
    assays = pd.concat([assays, assays.assign(bili=2 * assays["bili"])]).assign(time=lambda rows: rows["time"] + 0.01)
    cohort = lm.Cohort(subjects, assays, baseline_within=0.1, duplicates="mean")
    fit = lm.cox("value(log(bili), lag=1)", cohort)
    found = fit.predict(unlabelled(subjects, assays), 0.1, 2)
    assert found["risk"].notna().all()
    np.testing.assert_array_equal(found["risk"], fit.predict(cohort, 0.1, 2)["risk"])


@pytest.mark.parametrize("estimator", [lm.cox, lm.joint])
def test_categories_keep_their_coding(estimator, tables):
    subjects, assays = tables
    subjects["trt"] = subjects["trt"].map({0: "placebo", 1: "drug"})
    fit = estimator("value(log(bili)) + trt", lm.Cohort(subjects, assays))
    treated = subjects["trt"] == "placebo"
    everyone = fit.predict(unlabelled(subjects, assays), 1, 2)["risk"]
    np.testing.assert_allclose(
        fit.predict(unlabelled(subjects[treated], assays), 1, 2)["risk"], everyone[treated], 1e-6
    )
    with pytest.raises(lm.LagmarkError, match="never saw: other"):
        fit.predict(unlabelled(subjects.assign(trt="other"), assays), 1, 2)
    with pytest.raises(lm.LagmarkError, match="as in the fit"):
        fit.predict(unlabelled(subjects.assign(trt=treated + 1), assays), 1, 2)


@pytest.mark.parametrize(
    ("landmark", "within", "message"),
    [
        (None, 1, "Give landmark="),
        (1, None, "Give within="),
        (-1, 1, "before the model's origin"),
        (1, -1, "negative"),
        (1, np.inf, "finite"),
        (np.nan, 1, "landmark="),
        (1, 1e9, "time scale"),
        (1, np.arange(3_000), "2,000"),
        (np.arange(1_000) / 100, np.arange(1_000) / 100, "limit is 50,000,000"),
        ("lats", 1, "Did you mean 'last'"),
        ("bili", 1, "assay column"),
        ("cause", 1, "not numbers"),
        (pd.Series([1.0] * 312), 1, "give its name"),
        ({1: 2.0, 2: 3.0}, 1, "not a dict"),
    ],
)
def test_bad_windows_are_refused(fit, pbc, landmark, within, message):
    with pytest.raises(lm.LagmarkError, match=message):
        fit.predict(pbc, landmark, within)


def test_a_time_may_be_an_array_of_no_dimensions(fit, pbc):
    pd.testing.assert_frame_equal(fit.predict(pbc, np.array(2.0), np.array(3.0)), fit.predict(pbc, 2, 3))


@pytest.mark.parametrize("method", ["predict", "forecast", "accuracy", "plot_prediction"])
def test_a_misspelt_option_gets_the_nearest_name(fit, pbc, method):
    with pytest.raises(lm.LagmarkError, match="Did you mean 'landmark'"):
        getattr(fit, method)(pbc, landmarks=2, within=3)


@pytest.mark.parametrize(("method", "path"), [("save", None), ("save", ""), ("report", 3)])
def test_what_is_no_path_is_refused(fit, method, path):
    with pytest.raises(lm.LagmarkError, match="file to write"):
        getattr(fit, method)(path)


def test_a_marker_that_one_long_table_shows_as_constant_is_not_copied_backwards(pbc):
    fit = lm.cox("log(bili) + age", pbc)
    visits = pd.DataFrame({"id": 1, "time": [3, 4], "bili": 9.0, "age": 50})
    with pytest.raises(lm.LagmarkError, match=r"reads 'bili' from samples.*features=\['bili'\]"):
        fit.predict(lm.Cohort(visits, exit=None), 2, 1)
    found = fit.predict(lm.Cohort(visits, exit=None, features=["bili"]), [2, 3], 1)
    assert found["risk"].isna().tolist() == [True, False]


def test_a_covariate_among_the_assays_is_sent_to_the_subject_table(pbc, tmp_path):
    model = lm.load(lm.joint("value(log(bili)) + age", pbc).save(tmp_path / "model"))
    visit = pd.DataFrame({"id": [1], "time": 0, "bili": 9.0, "age": 50})
    with pytest.raises(lm.LagmarkError, match=r"has 'age' as a subject's covariate.*subject table"):
        model.predict(lm.Cohort(visit, exit=None), 2, 1)
    assert model.predict(lm.Cohort(visit[["id", "age"]], visit, exit=None), 2, 1)["risk"].notna().all()


def test_bad_cohorts_are_refused(fit, tables):
    subjects, assays = tables
    with pytest.raises(lm.LagmarkError, match="in years and this cohort's in days"):
        fit.predict(unlabelled(subjects, assays, time_unit="days"), 1, 1)
    with pytest.raises(lm.LagmarkError, match="needs a Cohort"):
        fit.predict(subjects, 1, 1)
    with pytest.raises(lm.LagmarkError, match="no column 'bili'"):
        fit.predict(unlabelled(subjects, assays.drop(columns="bili")), 1, 1)


def test_the_picture_shows_each_visits_knowledge_and_risk(fit, pbc):
    figure = fit.plot_prediction(pbc, "4", within=3)
    visits = pbc.samples.time[pbc.samples.subject == 3]
    markers, risks = figure.axes[:6], figure.axes[6:]
    assert len(risks) == 6
    for left, right in zip(markers, risks, strict=True):
        time, risk = right.lines[0].get_data()
        assert left.lines[-1].get_xdata().tolist() == visits[visits <= time[0]].tolist()
        assert risk[0] == 0
        assert risk[-1] == pytest.approx(fit.predict(pbc, time[0], 3)["risk"][3], rel=1e-6)
    with pytest.raises(lm.LagmarkError, match="one subject, not 999"):
        fit.plot_prediction(pbc, 999)


def test_pictures_of_several_markers_and_causes_and_of_none(two_causes, tmp_path):
    both = lm.cox("log(bili) + albumin", two_causes).plot_prediction(two_causes, 2, landmark=[1, 3])
    assert [len(axis.lines) for axis in both.axes[4:]] == [2] * 4
    both.savefig(tmp_path / "both.png", dpi=30)
    assert len(lm.cox("age", two_causes).plot_prediction(two_causes, 2, landmark=1).axes) == 1


@pytest.mark.parametrize("value", [9999.0, -9999.0, 80.0])
@pytest.mark.parametrize("estimator", [lm.cox, lm.joint, lambda *given: lm.landmark_cox(*given, landmark=2)])
def test_a_value_outside_the_fitted_range_is_noted(estimator, value, pbc, tmp_path):
    fit = estimator("value(albumin) + age", pbc)
    assert not fit.predict(pbc, 2, 3)["note"].str.contains("range").any()
    subjects = pd.DataFrame({"id": [1, 2, 3], "trt": 0, "age": [50, 50, 500]})
    assays = pd.DataFrame({"id": [1, 2, 2, 3], "time": [0, 0, 2.5, 0], "albumin": [value, 3.5, value, 3.5]})
    for model in (fit, lm.load(fit.save(tmp_path / "model"))):
        for method in (model.predict, model.forecast):
            marker, later, covariate = method(unlabelled(subjects, assays), 2, 3)["note"]
            assert "albumin is outside the fitted range" in marker
            assert "saw no event" not in marker
            assert "range" not in later
            assert "age is outside the fitted range" in covariate
