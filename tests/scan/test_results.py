"""A scan's tables, options and figures."""

import io

import numpy as np
import pandas as pd
import pytest
from scan.scan_cases import cohort, tables
from scipy import stats

import lagmark as lm
from lagmark.io import write_table
from lagmark.scanning.multiplicity import benjamini_hochberg, inflation
from lagmark.scanning.skew import skew_notes

AWKWARD = ["5'-NT", "10000-28", "HLA-DRB1", "=SUM(A1)", "<b>", "a`b", "$x^$", "feature", "log(x)"]


def with_panel(panel):
    people, assays = tables()
    columns = {name: make(people.loc[assays["id"]].reset_index(), assays) for name, make in panel.items()}
    return lm.Cohort(people, assays.assign(**columns), features=list(panel))


def test_each_faulty_feature_gets_its_status_and_the_scan_goes_on():
    data = with_panel(
        {
            "constant": lambda people, assays: 0.1,
            "ok": lambda people, assays: assays["m0"],
            "all_missing": lambda people, assays: np.nan,
            "separation": lambda people, assays: 100.0 - people["exit"] + 0.5 * people["event"],
            "collinear": lambda people, assays: people["age"],
            "invalid_values": lambda people, assays: assays["m0"].mask(assays.index == 0, np.inf),
            "no_events": lambda people, assays: assays["m0"].where(people["event"] == 0),
        }
    )
    hits = lm.scan("feature + age", data, ties="breslow")
    table = hits.table.set_index("feature")
    assert list(table["status"]) == data.features
    assert table.drop("ok")[["estimate", "p_value", "q_value"]].isna().all(axis=None)
    assert table.loc["ok", "q_value"] == table.loc["ok", "p_value"]
    assert "age" in table.loc["collinear", "note"]
    assert hits.top(3) == ["ok"]
    assert "1 test with status ok, out of 7 fits" in hits.conventions["Multiplicity"]
    with pytest.raises(lm.LagmarkError, match="constant"):
        hits.fit("constant")


def test_a_value_outside_its_transform_is_that_features_status():
    data = with_panel({"good": lambda _, assays: assays["m0"], "bad": lambda _, assays: assays["m0"] - 1})
    table = lm.scan("log(feature)", data).table
    assert list(table["status"]) == ["ok", "invalid_values"]
    assert "id " not in table["note"][1]


def test_clashing_replicates_are_that_features_status():
    people, assays = tables(replicates=True)
    assays["agrees"] = assays.groupby(["id", "time"])["m0"].transform("first")
    table = lm.scan("feature", lm.Cohort(people, assays), features=["m0", "agrees"]).table
    assert list(table["status"]) == ["duplicates", "ok"]


@pytest.mark.parametrize("formula", ["log(feature) + age", "slope(feature)"])
def test_names_stay_text(formula, tmp_path):
    hits = lm.scan(formula, with_panel(dict.fromkeys(AWKWARD, lambda _, assays: assays["m0"])))
    assert list(hits.table["feature"]) == AWKWARD
    assert hits.table["estimate"].nunique() == 1
    for name in AWKWARD:
        assert hits.fit(name).coefficients["estimate"].iloc[0] == pytest.approx(hits.table["estimate"][0])
    assert "<b>" not in hits._repr_html_()
    hits.plot_top().savefig(io.BytesIO())
    write_table(hits.table, tmp_path / "scan.csv")
    assert "\n=SUM" not in (tmp_path / "scan.csv").read_text()


def test_q_values():
    data = cohort(features=12)
    table = lm.scan("feature", data).table
    np.testing.assert_allclose(table["q_value"], stats.false_discovery_control(table["p_value"]))
    strict = lm.scan("feature", data, adjust="bonferroni").table
    np.testing.assert_allclose(strict["q_value"], np.minimum(12 * table["p_value"], 1))
    np.testing.assert_allclose(benjamini_hochberg(np.array([0.04, np.nan, 0.01, 0.03])), [0.04, np.nan, 0.03, 0.04])


def test_inflation_is_the_median_statistic_over_its_expectation():
    statistics = 1.3 * stats.chi2.ppf(np.linspace(0.01, 0.99, 99), 1)
    assert inflation(stats.chi2.sf(statistics, 1)) == pytest.approx(1.3)


def test_the_best_lag_pays_for_its_choice():
    hits = lm.scan("value(feature) + age", cohort(time_unit="months"), lags=["1mo", 0, 3, 3.0])
    assert hits.lags == (0, 1, 3)
    assert list(hits.table["lag"]) == [0, 1, 3] * 5
    best = hits.table.loc[hits.table.groupby("feature")["p_value"].idxmin()]
    assert list(hits.by_feature["lag"]) == list(best["lag"])
    np.testing.assert_allclose(hits.by_feature["p_value"], np.minimum(3 * best["p_value"], 1))
    assert hits.top(2) == list(best.nsmallest(2, "p_value")["feature"])
    for lag, row in ((None, best.iloc[1]), ("1mo", hits.table.iloc[4])):
        fit = hits.fit("m1", lag)
        assert (fit.coefficients["estimate"].iloc[0], fit.n_events) == (pytest.approx(row.estimate), row.n_events)
    with pytest.raises(lm.LagmarkError, match="lags are 0, 1, 3"):
        hits.fit("m1", 2)


def test_the_default_features_leave_out_the_adjusters():
    people, assays = tables(features=2)
    data = lm.Cohort(people, assays, available="known")
    assert list(lm.scan("feature + dose", data).table["feature"]) == ["m0", "m1"]
    assert list(lm.scan("feature + value(dose)", data, features="dose").table["status"]) == ["collinear"]


def test_annotations_pass_through():
    people, assays = tables(features=2, missing=0)
    long = assays[["id", "time", "m0", "m1"]].melt(["id", "time"], var_name="assay")
    long = long.assign(gene=long["assay"].str.upper(), status="passed")
    shaped = lm.assays.long(long, feature="assay", value="value")
    table = lm.scan("feature", lm.Cohort(people, shaped)).table
    assert table[["gene", "status", "status_annotation"]].iloc[1].tolist() == ["M1", "ok", "passed"]


def test_strong_skew_suggests_a_log_until_one_is_taken():
    data = with_panel({"skewed": lambda _, assays: assays["m1"] ** 3, "mild": lambda _, assays: assays["m1"] ** 0.2})
    skewed, mild = lm.scan("scale(feature)", data).table["note"]
    assert "log" in skewed
    assert not mild
    assert not lm.scan("log(feature)", data).table["note"].any()
    values = data.read_features(["skewed"]) + 1e6
    assert f"({stats.skew(values[0], nan_policy='omit'):.1f})" in skew_notes(values)[0]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("m0 + age", {}, "keyword `feature`"),
        ("value(feature, lag=0)", {"lags": [0, 1]}, "only one of the two"),
        ("baseline(feature)", {"lags": [0, 1]}, "takes no lag"),
        ("feature", {"lags": [1, -1]}, "negative"),
        ("feature", {"lags": [1, 99]}, "longer than all follow-up"),
        ("feature", {"lags": []}, "from 1 to"),
        ("feature", {"model": "Cox"}, "Did you mean 'cox'"),
        ("feature", {"model": "joint", "ties": "breslow"}, "option of model='cox'"),
        ("feature", {"markers": ["feature ~ time + (1 | id)"]}, "option of model='joint'"),
        ("feature", {"njobs": 2}, "Did you mean 'n_jobs'"),
        ("feature", {"n_jobs": 0}, "number of workers"),
        ("feature", {"executor": "threads"}, "distributed.Client|needs Dask"),
        ("feature", {"features": ["m00"]}, "Did you mean 'm0'"),
        ("feature", {"features": ["age"]}, "subject column"),
        ("feature", {"features": []}, "no feature"),
        ("feature", {"weights": "wieght"}, "wieght"),
        ("feature + age + I(2 * age)", {}, "collinear"),
    ],
)
def test_bad_requests_are_refused(formula, options, message):
    with pytest.raises(lm.LagmarkError, match=message):
        lm.scan(formula, cohort(), **options)


def test_figures_show_the_table():
    hits = lm.scan("feature + age", cohort(features=6), lags=[0, 2])
    ranked = hits.ranked()
    points = np.concatenate([each.get_offsets() for each in hits.plot_volcano().axes[0].collections])
    expected = pd.DataFrame({"x": ranked["estimate_per_sd"], "y": -np.log10(ranked["p_value"])})
    np.testing.assert_allclose(np.sort(points, axis=0), np.sort(expected, axis=0))
    assert f"{hits.inflation:.2f}" in hits.plot_qq().axes[0].get_title()
    assert [text.get_text()[:2] for text in hits.plot_top(3).axes[0].get_yticklabels()] == hits.top(3)
    cells = hits.plot_lags(4).axes[0].images[0].get_array()
    np.testing.assert_allclose((cells**2).max(axis=1), ranked["chisq"][:4])


def test_a_scan_with_no_test_still_shows_itself():
    hits = lm.scan("feature", with_panel({"flat": lambda *_: 1.0}))
    assert "1 constant" in hits.summary()
    for figure in (hits.plot_volcano(), hits.plot_qq(), hits.plot_top(), hits.plot_lags()):
        figure.savefig(io.BytesIO())


def test_each_faulty_feature_of_a_joint_scan_gets_its_status():
    subjects, assays = lm.datasets.simulate_tables(200)
    faulty = {"flat": 1.0, "empty": np.nan, "noise": np.random.default_rng(0).normal(size=len(assays))}
    faulty |= {"older": subjects["age"].to_numpy()[assays["id"]], "=SUM(A1)`": assays["f0000"]}
    hits = lm.scan("value(feature) + age", lm.Cohort(subjects, assays.assign(**faulty)), "joint")
    tested = ["f0000", "=SUM(A1)`"]
    table = hits.table.set_index("feature")
    assert table.index[table["status"] == "ok"].tolist() == tested
    assert table["q_value"].dropna().tolist() == table.loc[tested, "p_value"].tolist()
    assert table.loc[["empty", "noise"], "status"].tolist() == ["all_missing", "no_subject_variance"]


@pytest.mark.parametrize(("model", "warning"), [("cox", "a strong skew"), ("joint", "the mean bends")])
def test_the_summary_counts_warnings(model, warning):
    subjects, assays = lm.datasets.simulate_tables(400, features=2)
    bent = assays["f0001"] + 3 * (assays["time"] > 0)
    data = lm.Cohort(subjects, assays.assign(f0001=np.exp(assays["f0001"]) if model == "cox" else bent))
    options = {"markers": "feature ~ time + (time | id)"} if model == "joint" else {}
    assert f"In 1 of 2 features {warning}" in str(lm.scan("value(feature)", data, model, **options))
