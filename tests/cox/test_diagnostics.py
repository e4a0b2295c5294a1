"""Diagnostics and curves against closed forms and brute force; test_against_r.py holds those that R has too."""

import io

import numpy as np
import pandas as pd
import pytest

import lagmark as lm

PBC = lm.datasets.pbcseq()


@pytest.fixture(scope="module")
def fit():
    return lm.cox("value(log(bili), lag=1) + age + strata(female)", PBC)


def test_risk_sets_give_the_contributions():
    fit = lm.cox("area(log(bili)) + age + offset(trt) + strata(female)", PBC, ties="breslow")
    table = fit.contributions()
    assert table["loglik"].sum() == pytest.approx(fit.loglik)
    for row in table[::15].itertuples():
        members = fit.risk_set(row.time).query("stratum == @row.stratum")
        assert len(members) == row.n_at_risk
        assert members.query("event == 1")["probability"].prod() == pytest.approx(row.contribution)


def test_a_risk_set_says_when_its_values_were_sampled(fit):
    members = fit.risk_set("6y")
    assert (members["value(log(bili), lag=1)_sampled"] < 5).all()
    np.testing.assert_allclose(members.groupby("stratum")["probability"].sum(), 1)


def test_residuals_are_labelled_and_add_up(fit):
    by_row, by_subject = fit.residuals(by="row"), fit.residuals()
    assert by_row.index.names == ["id", "start", "stop"] and list(by_subject.index) == list(PBC.ids)
    np.testing.assert_allclose(by_row.groupby("id").sum(), by_subject, atol=1e-12)
    np.testing.assert_allclose(fit.residuals("score").sum(), 0, atol=1e-6)
    with pytest.raises(lm.LagmarkError, match="Did you mean 'martingale'"):
        fit.residuals("martingal")


def test_dfbeta_approximates_leaving_a_subject_out(fit):
    without = lm.cox(fit.result.formula, PBC.take(np.arange(1, PBC.n_subjects)))
    change = fit.coefficients["estimate"] - without.coefficients["estimate"]
    np.testing.assert_allclose(fit.residuals("dfbeta").iloc[0], change, rtol=0.1)


def test_the_ph_test_is_the_score_test_of_a_time_varying_coefficient():
    fit = lm.cox("log(bili) + age", PBC)
    larger = lm.cox("log(bili) + age + age:log(time)", PBC, init=[*fit.result.estimate, 0], max_iter=0)
    score = larger.residuals("score").sum()
    assert fit.ph_test("log").loc["age", "chisq"] == pytest.approx(score @ larger.vcov @ score)
    assert list(fit.ph_test().index) == ["log(bili)", "age", "GLOBAL"]


def test_concordance_counts_every_pair():
    fit = lm.cox("average(bili > 2) + trt", PBC)
    pairs = np.zeros(3)
    for time in fit.contributions()["time"]:
        members = fit.risk_set(time)
        gaps = np.subtract.outer(*(members.query(f"event == {e}")["linear_predictor"].to_numpy() for e in (1, 0)))
        pairs += [(gaps > 1e-12).sum(), (gaps < -1e-12).sum(), (abs(gaps) <= 1e-12).sum()]
    assert fit.concordance()[["concordant", "discordant", "tied"]].tolist() == pairs.tolist()


def test_a_subjects_own_path_gives_their_expected_events():
    fit = lm.cox("area(log(bili)) + slope(albumin) + age:cut(time, 4) + strata(female)", PBC, ties="breslow")
    expected = fit.survival_curve(PBC).groupby("id")["cumulative_hazard"].last()
    observed = pd.Series(PBC.cause, index=PBC.ids)
    np.testing.assert_allclose((observed - fit.residuals())[expected.index], expected, rtol=1e-8)


def test_paths_as_tables(fit):
    constant = fit.survival_curve(pd.DataFrame({"bili": [1.0, 4.0], "age": 0.0, "female": 1}))
    baseline = fit.baseline_hazard().query("stratum == 'female=1'")["cumulative_hazard"].to_numpy()
    ratio = 4 ** fit.result.estimate[0]
    np.testing.assert_allclose(constant["cumulative_hazard"], np.concatenate([baseline, baseline * ratio]))
    path = pd.DataFrame({"start": [0, 3], "stop": [3, 10], "bili": [1.0, 4.0], "age": 0.0, "female": 1})
    curve = fit.survival_curve(path)
    jumps = np.diff(baseline, prepend=0)[: len(curve)] * np.where(curve["time"] > 4, ratio, 1)
    np.testing.assert_allclose(curve["survival"], np.exp(-jumps.cumsum()))
    for faulty, message in [({"start": [0, 4]}, "gap"), ({"female": 2}, "female=2"), ({"bili": None}, "lacks a value")]:
        with pytest.raises(lm.LagmarkError, match=message):
            fit.survival_curve(path.assign(**faulty))


def test_a_centred_baseline_is_the_curve_of_its_stated_covariates(fit):
    centred, plain = fit.baseline_hazard(centered=True), fit.baseline_hazard()
    ratio = np.exp(pd.Series(centred.attrs["covariates"]) @ fit.coefficients["estimate"])
    np.testing.assert_allclose(centred["hazard"], plain["hazard"] * ratio)
    assert 45 < centred.attrs["covariates"]["age"] < 55


def test_coefficient_curves():
    fit = lm.cox("log(bili) + log(bili):log(time) + C(trt):cut(time, [3]) + age", PBC)
    beta, vcov = fit.coefficients["estimate"].to_numpy(), fit.vcov.to_numpy()
    curves = fit.coefficient_curve(times=[1, 3, np.e**2]).set_index("term")
    assert list(curves.index.unique()) == ["log(bili)", "C(trt)[1]"]
    np.testing.assert_allclose(curves.loc["log(bili)", "estimate"], beta[0] + beta[1] * np.log([1, 3, np.e**2]))
    assert curves.loc["log(bili)", "std_error"].iloc[2] ** 2 == pytest.approx([1, 2] @ vcov[:2, :2] @ [1, 2])
    np.testing.assert_allclose(curves.loc["C(trt)[1]", "estimate"], beta[[2, 2, 3]])
    with pytest.raises(lm.LagmarkError, match="No coefficient varies"):
        lm.cox("age", PBC).coefficient_curve()


def test_periods_cut_rows_and_equal_the_expanded_fit():
    cut = lm.cox("log(bili) + log(bili):(time > 3)", PBC)
    expanded = lm.cox("log(bili) + log(bili):(3 < time)", PBC)
    assert not cut.fitted.design.terms.smooth and expanded.fitted.design.terms.smooth
    np.testing.assert_allclose(cut.coefficients, expanded.coefficients, rtol=1e-7)


def test_a_spline_in_time_takes_its_knots_from_the_events():
    fit = lm.cox("log(bili) + log(bili):ns(time, 2)", PBC)
    np.testing.assert_allclose(fit.model.learnt["ns(time, 2)"], np.quantile(PBC.exit[PBC.cause > 0], [0, 0.5, 1]))


def test_the_functional_form_shows_a_missing_logarithm():
    def misfit(formula):
        table = lm.cox(formula, PBC).functional_form("log(bili)", bins=5)
        assert table["observed"].sum() == 140 and table["expected"].sum() == pytest.approx(140)
        return ((table["observed"] - table["expected"]) ** 2 / table["expected"]).sum()

    assert misfit("bili + age") > 18.47  # the 0.1% and 5% points of χ² on 4 degrees of freedom
    assert misfit("log(bili) + age") < 9.49


def test_figures_draw(fit):
    varying = lm.cox("weighted(log(bili), 2) + age + age:ns(time, 2)", PBC)
    figures = [
        (fit.plot_ph_test(), 2),
        (fit.plot_functional_form("age"), 2),
        (fit.plot_functional_form("albumin", points=False), 1),
        (fit.plot_baseline_hazard(), 1),
        (fit.plot_survival_curve(PBC.take(np.arange(3))), 1),
        (varying.plot_coefficient_curve(), 1),
        (varying.plot_weight_curve(), 1),
    ]
    for figure, n_panels in figures:
        assert len(figure.axes) == n_panels
        figure.savefig(io.BytesIO(), dpi=30)
    drawn = [len(fit.plot_ph_test(points=points).axes[0].collections) for points in (True, False)]
    assert drawn == [2, 1]


def test_a_hazard_ratio_between_subjects_agrees_with_their_risk_set():
    subjects, assays = lm.datasets.simulate_tables(200)
    cohort = lm.Cohort(subjects.assign(age=subjects["age"].mask(subjects["id"] == 0)), assays)
    fit = lm.cox("area(f0000, window=2) + age + offset(bmi / 20)", cohort)
    first, second = fit.risk_set(3).iloc[:2].itertuples()
    ratio = fit.hazard_ratio(first.id, second.id, 3).loc["total", "hazard_ratio"]
    assert ratio == pytest.approx(first.probability / second.probability)
    with pytest.raises(lm.LagmarkError, match="no value for id 0"):
        fit.hazard_ratio(0, second.id, 0.01)


def test_a_refit_on_supported_follow_up_is_the_fit_with_an_expiry():
    cohort = lm.datasets.pbcseq()
    refits = lm.cox("log(bili) + age", cohort).lag_support(gap=0.8).refits
    expiring = lm.cox("value(log(bili), expires=0.8) + age", cohort)
    assert refits["estimate"].iloc[1] == pytest.approx(expiring.coefficients["estimate"].iloc[0])
    assert refits["n_events"].iloc[1] == expiring.n_events < 140
