"""lm.cox: worked examples, awkward data, refusals and the account of what was left out."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax
from time_rules import Study, cohort_of

import lagmark as lm
from lagmark.errors import UnfitError
from lagmark.models.cox.partial import sums

HEART = pd.read_csv(Path(__file__).parent / "reference" / "heart.csv")
SURV = "Surv(start, stop, event) ~ "
PBC = lm.datasets.pbcseq()


def test_one_risk_set():
    cohort = cohort_of([("A", 4, 1), ("B", 5, 0), ("C", 6, 1)], [("A", 0, 1), ("B", 0, 0), ("C", 0, 2)])
    fit = lm.cox("z", cohort, init=[0.4], max_iter=0)
    assert np.exp(fit.loglik) == pytest.approx(0.3162, abs=5e-5)
    assert fit.risk_set(4)["probability"][0] == pytest.approx(0.3162, abs=5e-5)
    assert fit.coefficients["hazard_ratio"]["z"] == pytest.approx(1.492, abs=5e-4)
    assert not fit.converged


def test_two_risk_sets():
    cohort = cohort_of([("A", 2, 1), ("B", 4, 1), ("C", 5, 0)], [("A", 0, 1), ("B", 0, 0), ("B", 3, 2), ("C", 0, 0)])
    fit = lm.cox("z", cohort, init=[0.3], max_iter=0)
    assert fit.contributions()["contribution"].tolist() == pytest.approx([0.4030, 0.6457], abs=5e-5)
    assert np.exp(fit.loglik) == pytest.approx(0.2602, abs=5e-5)


def test_a_model_without_a_maximum_can_still_be_evaluated():
    cohort = cohort_of([("K", 8, 1), ("L", 7, 0)], [("K", 0, 2), ("K", 5, 3), ("L", 0, 0), ("L", 4, 1)])
    fit = lm.cox("z", cohort, max_iter=0)
    assert fit.risk_set(6)[["id", "z", "z_sampled", "z_known"]].to_numpy().tolist() == [["K", 3, 5, 5], ["L", 1, 4, 4]]
    assert fit.risk_set(8)[["id", "event", "probability"]].to_numpy().tolist() == [["K", 1, 1]]
    assert fit.risk_set(9).empty and fit.loglik == 0
    assert "not fitted" in fit.summary()


def test_one_step_is_newtons():
    at_zero = lm.cox(SURV + "age + year", HEART, max_iter=0)
    score = at_zero.residuals("score").sum()
    stepped = lm.cox(SURV + "age + year", HEART, max_iter=1)
    np.testing.assert_allclose(stepped.coefficients["estimate"], at_zero.vcov @ score)
    assert not stepped.converged and "did not converge" in stepped.summary()


def brute_loglik(table, beta):
    eta = table["x"].to_numpy() * beta
    ends = table.query("event == 1")
    return sum(
        eta[row] - logsumexp(eta[(table["start"] < t) & (t <= table["stop"])]) for row, t in ends["stop"].items()
    )


def brute_information(table, beta):
    sets = [table["x"][(table["start"] < t) & (t <= table["stop"])] for t in table.query("event == 1")["stop"]]
    return sum(np.cov(x, aweights=softmax(x.to_numpy() * beta), ddof=0) for x in sets if len(x) > 1)


@pytest.mark.parametrize("extreme", [40.0, 1e3, 1e6, -1e6, 1e9])
@pytest.mark.parametrize("ends_in_event", [0, 1])
def test_an_extreme_value_that_enters_and_leaves(extreme, ends_in_event):
    rng = np.random.default_rng(1)
    x = rng.normal(size=60)
    table = pd.DataFrame({"start": 0.0, "stop": rng.exponential(np.exp(-x)), "event": 1, "x": x})
    table.loc[60] = [0.3, 0.9, ends_in_event, extreme]
    evaluated = lm.cox(SURV + "x", table, init=[1.0], max_iter=0)
    assert evaluated.loglik == pytest.approx(brute_loglik(table, 1.0), rel=1e-11)
    assert evaluated.vcov.iloc[0, 0] == pytest.approx(1 / brute_information(table, 1.0), rel=1e-7)
    assert evaluated.residuals().sum() == pytest.approx(0, abs=1e-8)
    fit = lm.cox(SURV + "x", table)
    beta, error = fit.coefficients.loc["x", ["estimate", "std_error"]]
    assert fit.converged and fit.loglik == pytest.approx(brute_loglik(table, beta), rel=1e-11)
    assert all(brute_loglik(table, other) < fit.loglik for other in (beta - error / 50, beta + error / 50, 0.0, 1.0))


def test_the_exact_path_agrees_with_running_sums(monkeypatch):
    def tables():
        fit = lm.cox(SURV + "age + transplant + strata(surgery)", HEART, id="id", weights="w")
        return fit.coefficients, fit.residuals("dfbeta"), fit.ph_test(), fit.baseline_hazard()

    running = tables()
    monkeypatch.setattr(sums, "MAX_CANCELLATION", 0.0)
    for exact, fast in zip(tables(), running, strict=True):
        pd.testing.assert_frame_equal(exact, fast, rtol=1e-9)


def test_many_columns_agree_with_few(monkeypatch):
    few = lm.cox("log(bili) + albumin + age", PBC)
    monkeypatch.setattr(sums, "_FEW_COLUMNS", 0)
    pd.testing.assert_frame_equal(lm.cox("log(bili) + albumin + age", PBC).vcov, few.vcov, rtol=1e-9)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_doubled_weights_and_split_rows_change_nothing(ties):
    middle = (HEART["start"] + HEART["stop"]) / 2
    split = pd.concat([HEART.assign(stop=middle, event=0), HEART.assign(start=middle)]).sample(frac=1, random_state=1)
    options = {"id": "id", "cluster": "id", "ties": ties}
    formula = SURV + "age + transplant + strata(surgery)"
    plain = lm.cox(formula, HEART, **options)
    for other in (lm.cox(formula, split, **options), lm.cox(formula, HEART.assign(w=2), weights="w", **options)):
        pd.testing.assert_frame_equal(other.coefficients, plain.coefficients)
        for centered in (False, True):
            columns = ["stratum", "time", "cumulative_hazard", "centered"]
            pd.testing.assert_frame_equal(
                other.baseline_hazard(centered)[columns], plain.baseline_hazard(centered)[columns]
            )
    assert plain.baseline_hazard()["stratum"].unique().tolist() == ["surgery=0", "surgery=1"]


def test_errors_are_robust_for_fractional_weights_and_recurrent_events():
    def errors(table, **options):
        return lm.cox(SURV + "age + year", table, id="id", **options).coefficients["std_error"].to_numpy()

    np.testing.assert_array_equal(
        errors(HEART, weights="w"), errors(HEART, weights=HEART["w"].to_numpy(), cluster="id")
    )
    np.testing.assert_allclose(errors(HEART.assign(w=4), weights="w", robust=False), errors(HEART) / 2)
    recurrent = HEART.assign(event=HEART["event"] | (HEART.index % 3 == 0))
    np.testing.assert_array_equal(errors(recurrent), errors(recurrent, cluster="id"))
    assert "several events" in lm.cox(SURV + "age", recurrent, id="id").result.conventions["Standard errors"]


def test_right_censored_tables_and_event_coding():
    last = HEART.groupby("id").last().rename(columns={"stop": "time"}).assign(start=0, status=lambda t: t["event"] + 1)
    expected = lm.cox("Surv(start, time, event) ~ age", last).coefficients
    pd.testing.assert_frame_equal(lm.cox("Surv(time, status == 2) ~ age", last).coefficients, expected)
    pd.testing.assert_frame_equal(lm.cox("Surv(time / 7, status) ~ age", last, event_values=2).coefficients, expected)
    with pytest.raises(lm.LagmarkError, match=r"holds 1, 2.*event_values="):
        lm.cox("Surv(time, status) ~ age", last)


def test_each_cause_has_its_own_coefficients():
    cohort = lm.datasets.pbcseq(event="cause", event_values={"death": "death", "transplant": "transplant"})
    formula = "log(bili) + age + age:log(time) + strata(trt)"
    both = lm.cox(formula, cohort)
    alone = {cause: lm.cox(formula, cohort, cause=cause) for cause in cohort.causes}
    assert both.loglik == pytest.approx(sum(fit.loglik for fit in alone.values()))
    assert alone["death"].loglik == pytest.approx(lm.cox(formula, PBC).loglik)
    for cause, fit in alone.items():
        np.testing.assert_allclose(both.coefficients.filter(like=f"{cause}: ", axis=0), fit.coefficients, rtol=1e-6)
        np.testing.assert_allclose(both.residuals()[cause], fit.residuals(), atol=1e-7)
        np.testing.assert_allclose(both.ph_test().filter(like=f"{cause}: ", axis=0), fit.ph_test()[:-1], rtol=1e-5)
        baseline = both.baseline_hazard(centered=True).query("cause == @cause")
        np.testing.assert_allclose(baseline["std_error"], fit.baseline_hazard(centered=True)["std_error"], rtol=1e-6)


def test_feature_stands_for_several_markers():
    fit = lm.cox("value(log(feature), lag='6mo') + age", PBC, features=["bili", "ast"])
    spelt_out = lm.cox("value(log(bili), lag='6mo') + value(log(ast), lag='6mo') + age", PBC)
    pd.testing.assert_frame_equal(fit.coefficients, spelt_out.coefficients)


def test_a_model_with_no_term_gives_the_nelson_aalen_estimate():
    baseline = lm.cox("1", PBC, ties="breslow").baseline_hazard()
    expected = np.cumsum(baseline["n_events"] / [(PBC.exit >= t).sum() for t in baseline["time"]])
    np.testing.assert_allclose(baseline["cumulative_hazard"], expected)


@pytest.mark.parametrize(
    ("right", "status", "message"),
    [
        ("age + one", "constant", "one is constant"),
        ("age + surgery + strata(surgery)", "constant", "surgery is constant"),
        ("age + year + I(age - 2 * year)", "collinear", r"I\(age - 2 \* year\) is collinear with age, year"),
        ("age + died", "separation", "estimate for died is infinite"),
        ("age + rare", "separation", "estimate for rare is infinite"),
        ("year + I(-last)", "separation", "is infinite"),
        ("I(age + died) + I(age - died)", "separation", r"age \+ died.*age - died"),
        ("log(year - 1)", "invalid_values", r"log\(year - 1\) is undefined or infinite for row 1, row 2"),
    ],
)
def test_terms_that_cannot_be_estimated_are_named(right, status, message):
    by_id = HEART.groupby("id")
    table = HEART.assign(one=0.1, died=HEART["event"], last=by_id["stop"].transform("max") + 1e4 * (1 - HEART["event"]))
    table["rare"] = (by_id["event"].transform("max") == 0) & (table["id"] < 30)
    with pytest.raises(UnfitError, match=message) as caught:
        lm.cox(SURV + right, table)
    assert caught.value.status == status


def test_no_events():
    with pytest.raises(UnfitError, match=r"no events, so .*age") as caught:
        lm.cox(SURV + "age", HEART.assign(event=0))
    assert caught.value.status == "no_events"


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"start": 0, "stop": [4, 3]}, {"id": "id"}, r"overlap in rows 1 and 2 \(id 7\)"),
        ({"stop": [4, -1]}, {}, "'stop' is before 'start' in row 2"),
        ({"stop": [4, None]}, {}, "'stop' is missing in row 2"),
        ({"id": [7, None]}, {"id": "id"}, "'id' is missing in row 2"),
        ({}, {"weights": [1, -1]}, "negative for row 2"),
        ({}, {"weights": [1]}, "one value for each of 2 rows"),
        ({}, {"cluster": "site"}, "no column 'site'"),
        ({}, {"cluster": "id"}, "single value"),
        ({}, {"ties": "efrom"}, "Did you mean 'efron'"),
        ({}, {"init": [1, 2]}, "init= needs 1 finite"),
        ({}, {"max_iter": -1}, "max_iter"),
        ({}, {"cause": "death"}, "cause='death'"),
        ({}, {"features": ["x"]}, "need a Cohort"),
    ],
)
def test_faulty_tables_and_options_are_refused(change, options, message):
    table = pd.DataFrame({"id": 7, "start": [0, 4], "stop": [4, 5], "event": [1, 0], "x": [1, 2], **change})
    with pytest.raises(lm.LagmarkError, match=message):
        lm.cox(SURV + "x", table, **options)


def test_an_invalid_transform_names_the_samples():
    with pytest.raises(lm.LagmarkError, match=r"log\(z\) is undefined or infinite for id B at time 3"):
        lm.cox("log(z)", cohort_of([("A", 5, 1), ("B", 6, 1)], [("A", 0, 1), ("B", 0, 2), ("B", 3, 0)]))


@pytest.mark.parametrize("formula", ["a + age", "value(a, lag=1, expires=1.5) + slope(b) + age", "area(a) + change(b)"])
@pytest.mark.parametrize("seed", [1, 2, 7])
def test_everything_is_used_or_counted(formula, seed):
    study = Study.random(seed, 120)
    study.subjects["w"] = (study.subjects["id"] % 10 > 0).astype(int)
    study.subjects.loc[[3, 4], "age"] = np.nan
    fit, subjects = lm.cox(formula, study.cohort(), weights="w"), study.subjects
    lost, rows = fit.left_out.groupby("what")["count"].sum(), fit.fitted.design.rows
    assert fit.n_subjects + lost["subjects"] == len(subjects)
    assert fit.n_events + lost["events"] == subjects["event"].sum()
    assert fit.result.n_samples + lost["samples"] == len(study.assays)
    assert (rows.stop - rows.start).sum() + lost["person-time"] == (subjects["exit"] - subjects["entry"]).sum()


def test_the_summary_states_conventions_and_unused_samples():
    samples = [("P", 0, 1), ("P", 4, 2), ("P", 10, 3), ("P", 12, 4), ("Q", 0, 3), ("R", 0, 0), ("S", 0.5, 1)]
    cohort = cohort_of([("P", 10, 1), ("Q", 11, 0), ("R", 12, 0), ("S", 1, 1)], samples)
    fit = lm.cox("value(z, lag=1)", cohort)
    assert {"Intervals", "Updates", "Ties", "Lag", "Early rule"} <= fit.result.conventions.keys()
    assert fit.left_out.query("what == 'samples'")["count"].sum() == 3
    assert fit.left_out.query("what == 'events'")["ids"].tolist() == [("S",)]
    assert "baseline_within" in fit.summary()


def test_a_level_seen_only_among_those_left_out_plays_no_part():
    table = HEART.assign(site=np.where(HEART["id"] == 1, "c", np.where(HEART["id"] % 2, "a", "b")))
    fit = lm.cox(SURV + "age + site", table.assign(age=table["age"].mask(table["id"] == 1)), id="id")
    assert list(fit.coefficients.index) == ["age", "site[b]"] and fit.n_subjects == 102


def test_refits_alongside_other_lags_share_their_follow_up():
    fitted = lm.cox("value(a, lag=0) + age", Study.random(0, 150).cohort()).fitted
    formulas = [fitted.formula.with_link_options(fitted.formula.links, lag=lag) for lag in (0.0, 0.5, 1.5)]
    alone = [fitted.refit(formula).result for formula in formulas]
    together = [fitted.refit(formula, alongside=formulas).result for formula in formulas]
    assert len({result.data_key for result in alone}) == 3
    assert {result.data_key for result in together} == {alone[-1].data_key}
    assert together[-1].loglik == pytest.approx(alone[-1].loglik)
    assert {result.n_events for result in together} == {alone[-1].n_events}


def test_the_data_key_tells_likelihoods_apart():
    def key(formula="log(bili)", **options):
        return lm.cox(formula, PBC, **options).result.data_key

    assert key() == key("age") == key("value(albumin, lag=1, early='zero') + age:cut(time, 3)")
    assert len({key(), key(ties="breslow"), key("log(chol)"), key("age + strata(trt)"), key(weights="age")}) == 5


def test_weights_in_a_series_are_matched_by_its_index():
    table, formula = lm.datasets.pbcseq().subjects, "Surv(exit, event) ~ trt"
    shuffled = table["age"].sample(frac=1, random_state=1)
    assert lm.cox(formula, table, weights=shuffled).loglik == lm.cox(formula, table, weights="age").loglik
    with pytest.raises(lm.LagmarkError, match="another index"):
        lm.cox(formula, table, weights=shuffled.set_axis(shuffled.index + 1))


def test_a_blank_category_is_missing():
    table = lm.datasets.pbcseq().subjects
    arm = table["trt"].map({0: "placebo", 1: "drug"}).mask(table["age"] > 70, " ")
    fit = lm.cox("Surv(exit, event) ~ arm", table.assign(arm=arm))
    assert list(fit.coefficients.index) == ["arm[placebo]"]
    assert fit.n_subjects == (table["age"] <= 70).sum()


def test_a_polynomial_in_a_calendar_year_is_that_of_the_centred_year():
    table = lm.datasets.pbcseq().subjects.eval("year = 2000 + age / 10").eval("centred = year - 2005")
    fit, raw = (lm.cox(f"Surv(exit, event) ~ poly({x})", table) for x in ("year, 3", "centred, 3, raw=True"))
    assert fit.loglik == pytest.approx(raw.loglik, abs=1e-8)
    assert fit.coefficients["z"].iloc[-1] == pytest.approx(raw.coefficients["z"].iloc[-1], abs=1e-6)


def test_a_power_of_a_sum_crosses_its_terms():
    fit = lm.cox("(bili + age + trt)^2 + (age - 50)^3", lm.datasets.pbcseq())
    assert list(fit.coefficients.index) == ["bili", "age", "trt", "bili:age", "bili:trt", "age:trt", "(age - 50)^3"]


def test_few_clusters_get_a_note():
    assert "only 2 clusters" in lm.cox("age", lm.datasets.pbcseq(), cluster="trt").notes[0]


def test_a_duration_may_lose_its_quotes():
    assert lm.cox("value(bili, lag=6mo)", lm.datasets.pbcseq()).result.formula == "value(bili, lag='6mo')"
