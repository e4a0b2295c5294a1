"""A code such as -999 is never fitted as a result, and a true result that looks like one is."""

import numpy as np
import pandas as pd
import pytest

import lagmark as lm
from lagmark.cohort.missing_codes import missing_codes

RNG = np.random.default_rng(4)
NORMAL, SKEWED = RNG.normal(size=2000), RNG.lognormal(2, 1.3, 2000).round(1)
BMI, AGE = RNG.normal(27, 4, 2000).round(1), RNG.integers(40, 91, 2000)


def with_cells(values, code, cells=20):
    return np.append(values, [code] * cells).astype(float)


@pytest.mark.parametrize(
    ("values", "code"),
    [
        *((NORMAL, code) for code in (-9, -99, -999, -9999, -999.9, 9, 99, 888, 999, 9998, 9999, 99999)),
        *((SKEWED, code) for code in (-1, -9, -99, 9999)),
        (np.append(SKEWED, 2500), 999),
        (100 * SKEWED, -9),
        (BMI, 99),
        (AGE, -3),
        (AGE % 2, 9),
        (AGE % 5 + 1, 9),
        (NORMAL, np.float32(999.9)),
    ],
)
def test_usual_codes_are_found(values, code):
    assert missing_codes(with_cells(values, code)) == [code]


def test_several_codes_and_a_column_that_is_mostly_code():
    assert missing_codes(np.concatenate([AGE % 2, [-9, -8, 97, 98, 99] * 6]).astype(float)) == [-9, -8, 97, 98, 99]
    assert missing_codes(with_cells(NORMAL[:30], -999, 500)) == [-999]
    assert missing_codes(with_cells(NORMAL, -999, 2)) == [-999]


@pytest.mark.parametrize(
    "values",
    [
        with_cells(NORMAL, 999, 1),
        with_cells(30 * SKEWED, 999),
        np.minimum(10 * SKEWED, 999),
        with_cells(AGE, 99),
        np.minimum(RNG.normal(96, 2, 500).round(), 99),
        AGE % 3 - 1,
        AGE - 49,
        np.array([0, 1, 3, 9] * 50),
        np.array([0] * 500 + [1, 1, 1, 2, 9, 9]),
        np.log2(RNG.poisson(2, 500) + 0.5).round(2),
        np.log2(with_cells(RNG.poisson(200, 500), 0, 100) + 0.5),
        np.log10(with_cells(10 ** RNG.uniform(-4, 0, 100), 0, 900) + 1e-9),
        np.full(50, np.nan),
    ],
)
def test_true_results_are_not(values):
    assert missing_codes(values.astype(float)) == []


@pytest.fixture(scope="module")
def study():
    """The subjects; the assays with -999 in f0000; and the same with those cells empty."""
    subjects, assays = lm.datasets.simulate_tables(200, features=2, alpha=0.8)
    absent = assays.index % 40 == 3
    return subjects, *(assays.assign(f0000=assays["f0000"].mask(absent, code)) for code in (-999, np.nan))


USES = {
    "cox": lambda cohort: lm.cox("I(f0000 / 2) + age", cohort).coefficients,
    "joint": lambda cohort: lm.joint("value(f0000)", cohort).coefficients,
    "landmark": lambda cohort: lm.landmark_cox("f0000", cohort, 2).coefficients,
    "penalised": lambda cohort: lm.penalized_cox("value(feature)", cohort, n_penalties=3).coefficient_path,
    "intervals": lambda cohort: cohort.start_stop(),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_every_estimator_waits_for_the_user_to_decide(study, use):
    subjects, coded, empty = study
    for other in (None, "NDEF", {"f0001": []}):
        with pytest.raises(lm.LagmarkError, match=r"'f0000' has -999 in \d+ cells.*\[-999\]}.*{'f0000': \[\]}"):
            use(lm.Cohort(subjects, coded, missing=other))
    for declared in (-999, {"F0000": -999}, {"*": -999, "age": []}):
        pd.testing.assert_frame_equal(
            use(lm.Cohort(subjects, coded, missing=declared)), use(lm.Cohort(subjects, empty)), check_dtype=False
        )


def test_codes_can_be_declared_true(study):
    for declared in ([], {"f0000": []}):
        assert lm.Cohort(*study[:2], missing=declared).start_stop()["f0000"].min() == -999


@pytest.mark.parametrize("estimator", [lm.cox, lm.joint])
def test_prediction(study, estimator):
    subjects, coded, empty = study
    fit = estimator("value(f0000)", lm.Cohort(subjects, empty))
    with pytest.raises(lm.LagmarkError, match="'f0000' has -999"):
        fit.predict(lm.Cohort(subjects, coded, exit=None), 1, 2)
    one_wild = empty.assign(f0000=empty["f0000"].mask(empty["id"] == empty["id"].mode()[0], 9999))
    clean, wild = (fit.predict(lm.Cohort(subjects, each, exit=None), 1, 2)["risk"] for each in (empty, one_wild))
    assert np.count_nonzero(~np.isclose(clean, wild, equal_nan=True)) == 1


@pytest.mark.parametrize(
    ("formula", "model"), [("value(feature)", "cox"), ("value(exp(feature / 9))", "cox"), ("value(feature)", "joint")]
)
@pytest.mark.parametrize("shape", ["wide", "long", "matrix"])
def test_in_a_scan_it_is_a_status(study, formula, model, shape):
    subjects, assays, _ = study
    tubes = assays.rename(index="S{}".format).rename_axis("tube")
    shaped = {
        "wide": assays,
        "long": lm.assays.long(assays.melt(["id", "time"], var_name="feature")),
        "matrix": lm.assays.matrix(tubes[["f0000", "f0001"]].T, tubes[["id", "time"]], "tube"),
    }[shape]
    table = lm.scan(formula, lm.Cohort(subjects, shaped), model, progress=False).table
    assert table["status"].tolist() == ["missing_code", "ok"]
    assert "missing={'f0000': [-999]}" in table["note"][0]
    decided = lm.scan(formula, lm.Cohort(subjects, shaped, missing={"f0000": -999}), model, progress=False)
    assert decided.table["status"].tolist() == ["ok", "ok"]


def test_a_checkpoint_sees_a_decision_only_if_it_matters(study):
    subjects, coded, empty = study
    assert lm.Cohort(subjects, coded).fingerprint() != lm.Cohort(subjects, coded, missing=[]).fingerprint()
    assert lm.Cohort(subjects, empty).fingerprint() == lm.Cohort(subjects, empty, missing=[]).fingerprint()


@pytest.mark.parametrize("estimator", [lm.cox, lm.joint])
def test_a_covariate_s_code_is_a_level_among_groups(study, estimator):
    subjects, assays = study[0], study[2].fillna(0)
    subjects = subjects.assign(smoker=np.where(subjects.index % 7 == 0, 9, subjects.index % 2), visits=9)
    cohort = lm.Cohort(subjects, assays)
    with pytest.raises(lm.LagmarkError, match="'smoker' has 9 in"):
        estimator("value(f0000) + smoker", cohort)
    for term in ("C(smoker)", "strata(smoker)"):
        assert estimator(f"value(f0000) + {term}", cohort).n_subjects == len(subjects)
    decided = lm.Cohort(subjects, assays, missing={"smoker": 9})
    assert estimator("value(f0000) + smoker", decided).n_subjects == (subjects["smoker"] < 9).sum()
    assert (decided.subject_column("visits") == 9).all()


def test_a_part_of_a_cohort_is_judged_as_the_whole(study):
    subjects = study[0].assign(x=np.append(np.linspace(1, 2, 100), np.linspace(3, 1200, 100)))
    subjects.loc[:4, "x"] = 999
    assert lm.cox("x", lm.Cohort(subjects).take(np.arange(100))).converged


def test_a_ready_made_table(study):
    rows, formula = lm.Cohort(*study[:2], missing=[]).start_stop(), "Surv(start, stop, event) ~ f0000"
    for estimator in (lm.cox, lm.penalized_cox):
        with pytest.raises(lm.LagmarkError, match="'f0000' has -999"):
            estimator(formula, rows)
    expected = lm.cox(formula, rows[rows["f0000"] != -999]).coefficients
    pd.testing.assert_frame_equal(lm.cox(formula, rows, missing=-999).coefficients, expected)
    assert lm.penalized_cox(formula, rows, missing=[], n_penalties=2).n_events == rows["event"].sum()
    with pytest.raises(lm.LagmarkError, match=r"Give them to Cohort"):
        lm.cox("f0000", lm.Cohort(*study[:2]), missing=-999)


def test_times_and_events(study):
    subjects, _, assays = study
    lost = subjects.index % 20 == 0
    unknown = subjects.assign(exit=subjects["exit"].mask(lost, 9999))
    for attempt in (lambda: lm.Cohort(unknown, assays), lambda: lm.cox("Surv(exit, event) ~ age", unknown)):
        with pytest.raises(lm.LagmarkError, match="'exit' has 9999"):
            attempt()
    with pytest.raises(lm.LagmarkError, match="'time' has -999"):
        lm.Cohort(subjects, assays.assign(time=assays["time"].mask(assays.index % 50 == 0, -999)))
    with pytest.raises(lm.LagmarkError, match=r"holds -99, which looks like a code.*'censored'"):
        lm.Cohort(subjects.assign(event=subjects["event"].mask(lost, -99)), event_values=1)
    planned = pd.DataFrame({"id": subjects["id"]}).merge(pd.DataFrame({"time": [-9, 0, 0.5, 1]}), "cross")
    assert lm.Cohort(subjects, planned).samples.time.min() == -9


def test_the_audit_and_a_misspelt_column(study):
    audit = lm.Cohort(*study[:2]).audit()
    assert audit.table.loc[0, ["check", "severity"]].tolist() == ["missing codes", "error"]
    with pytest.raises(lm.LagmarkError, match="Did you mean 'f0000'"):
        lm.Cohort(*study[:2], missing={"f0000x": -999})
