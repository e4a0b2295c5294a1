"""What a fit says of its subjects, against their posteriors by brute force."""

import numpy as np
import pytest
from joint import brute
from scipy import integrate

import lagmark as lm

SUBJECTS = range(0, 150, 13)


@pytest.fixture(scope="module", params=[0, 4], ids=["from the origin", "delayed entry"])
def fit(request):
    cohort = lm.simulate(150, seed=3, alpha=0.8, event_rate=0.6, max_entry=request.param)
    return lm.joint(
        "value(f0000, lag=1) + age", cohort, markers=brute.lines("f0000"), baseline_hazard="weibull", origin=0
    )


def posterior(fit, i):
    """Lines (2, points), their posterior weights, and each line's cumulative hazard from entry to exit."""
    cohort, (alpha, gamma), baseline = fit.cohort, fit.coefficients["estimate"], brute.weibull(fit)
    *beta, sigma = brute.group(fit, "Trajectory of f0000").values()
    own = cohort.samples.subject == i
    z, y = cohort.samples.time[own][:, None] ** [0, 1], cohort.assay_column("f0000").to_numpy()[own]
    _, mean, root = brute.condition(z, y - z @ beta, np.full(len(y), sigma), brute.random_covariance(fit))
    draws, weights = brute.normal_points(2, 41)
    lines = (beta + mean + draws @ root.T).T

    def hazard(t):
        marker = lines[0, :, None] + lines[1, :, None] * np.maximum(t - 1, 0)
        return np.exp(baseline(t) + gamma * cohort.subjects["age"][i] + alpha * marker)

    t, w = brute.time_rule(cohort.entry[i], cohort.exit[i], [1])
    cumulative = hazard(t) @ w
    weights = weights * np.exp(-cumulative) * hazard(cohort.exit[[i]])[:, 0] ** cohort.cause[i]
    return lines, weights / weights.sum(), cumulative


def moments(values, weights):
    return weights @ values, weights @ (values - weights @ values) ** 2


def test_trajectories_random_effects_and_residuals(fit):
    effects, martingale, beta = fit.random_effects(), fit.residuals(), fit.parameters["estimate"][:2].to_numpy()
    about_own, about_population = fit.residuals("subject"), fit.residuals("marginal")
    for i in SUBJECTS:
        lines, weights, cumulative = posterior(fit, i)
        np.testing.assert_allclose(effects.loc[i], lines @ weights - beta, atol=2e-3)
        row, (mean, variance) = fit.trajectories([i], [3]).iloc[0], moments([1, 3] @ lines, weights)
        assert (row["estimate"], row["std_error"]) == pytest.approx((mean, np.sqrt(variance)), abs=2e-3)
        assert martingale[i] == pytest.approx(fit.cohort.cause[i] - weights @ cumulative, abs=1e-3)
        for table, line in ((about_own, lines @ weights), (about_population, beta)):
            rows = table[table["id"] == i]
            np.testing.assert_allclose(rows["residual"], rows["observed"] - line[0] - line[1] * rows["time"], atol=2e-3)
    np.testing.assert_allclose(fit.residuals("cox_snell") + martingale, fit.cohort.cause)
    np.testing.assert_allclose(fit.trajectories()["estimate"], about_own["fitted"], atol=1e-9)


def test_the_hazard_ratio_between_two_subjects(fit):
    table, (alpha, gamma) = fit.hazard_ratio(13, "26", time=4), fit.coefficients["estimate"]
    (first, spread_a), (second, spread_b) = (
        moments([1, 3] @ each[0], each[1]) for each in (posterior(fit, 13), posterior(fit, 26))
    )
    difference = np.array([first - second, fit.cohort.subjects["age"][13] - fit.cohort.subjects["age"][26]])
    parts = [gamma * difference[1], alpha * difference[0]]
    np.testing.assert_allclose(table["estimate"], [*parts, sum(parts)], atol=2e-3)
    variance = difference @ fit.vcov.to_numpy() @ difference + alpha**2 * (spread_a + spread_b)
    assert table.loc["total", "std_error"] == pytest.approx(np.sqrt(variance), rel=2e-3)


def test_the_baseline_hazard_is_the_printed_weibull(fit):
    table, (log_rate, shape) = fit.baseline_hazard([0.5, 2, 7]), brute.group(fit, "Baseline hazard").values()
    np.testing.assert_allclose(np.log(table["hazard"]), brute.weibull(fit)(table["time"]))
    expected = np.exp(log_rate) * (table["time"] ** shape - fit.cohort.entry.min() ** shape)
    np.testing.assert_allclose(table["cumulative_hazard"], expected, rtol=1e-6)
    means = [fit.cohort.assay_column("f0000").mean(), fit.cohort.subjects["age"].mean()]
    centered = fit.baseline_hazard([0.5, 2, 7], centered=True)
    np.testing.assert_allclose(centered["hazard"], table["hazard"] * np.exp(fit.coefficients["estimate"] @ means))


def test_a_piece_s_band_is_its_wald_interval_and_a_nuisance_term_is_part_of_the_baseline():
    fit = lm.joint("area(f0000) + sex", lm.simulate(300), baseline_hazard="piecewise", knots=[4])
    first, (nuisance,) = fit.parameters.iloc[-2], fit.nuisance["estimate"]
    start, later = fit.baseline_hazard([1e-7, 3]).itertuples()
    assert np.log(start.hazard_high) == pytest.approx(first["estimate"] + 1.959964 * first["std_error"], abs=1e-5)
    expected = integrate.quad(lambda t: np.exp(first["estimate"] + nuisance * t), 0, 3)[0]
    assert later.cumulative_hazard == pytest.approx(expected)


@pytest.mark.parametrize("options", [{}, {"max_entry": 4}, {"competing_alpha": -0.3}])
def test_a_true_model_s_survival_follows_the_kaplan_meier(options):
    cohort = lm.simulate(2000, seed=2, **options)
    fit = lm.joint(cohort.truth.formula + " + strata(bmi > 27)", cohort)
    table = fit.survival_check()
    assert (table["fitted"] - table["kaplan_meier"]).abs().max() < 0.02
    heavy, end = cohort.subjects["bmi"].to_numpy() > 27, table.groupby("stratum").last().iloc[-1]
    times, events = np.unique(cohort.exit[heavy & (cohort.cause > 0)], return_counts=True)
    at_risk = [np.sum(heavy & (cohort.entry < time) & (time <= cohort.exit)) for time in times]
    assert end["kaplan_meier"] == pytest.approx(np.prod(1 - events / at_risk))
    np.testing.assert_allclose(fit.residuals().sum(), 0, atol=0.01)


def test_curves_of_weights_and_of_a_time_varying_association():
    cohort = lm.simulate(3000, seed=2, link="weighted", window=4, alpha=0.6)
    curve = lm.joint("weighted(f0000, window=4, df=2) + age", cohort).weight_curve()
    assert (np.abs(curve["estimate"] - cohort.truth.weight_curve(curve["delay"])) < 3 * curve["std_error"]).all()
    fit = lm.joint("value(f0000) + value(f0000):log(time) + age", cohort)
    row, weights = fit.coefficient_curve(times=[5]).iloc[0], np.array([1, np.log(5), 0])
    assert row["term"] == "value(f0000)"
    assert row["estimate"] == pytest.approx(weights @ fit.coefficients["estimate"])
    assert row["std_error"] ** 2 == pytest.approx(weights @ fit.vcov.to_numpy() @ weights)


def test_figures_are_drawn_and_hide_subjects_on_request():
    cohort = lm.simulate(300, seed=2, alpha=[0.4, 0.2], competing_alpha=[0.1, 0.1])
    fit = lm.joint("value(f0000, lag=1) + value(f0001) + strata(sex)", cohort)
    figures = [fit.plot_trajectories([3, 4]), fit.plot_residuals(), fit.plot_survival(), fit.plot_baseline_hazard()]
    assert [len(figure.axes) for figure in figures] == [4, 7, 2, 1]
    assert all(figure._repr_png_().startswith(b"\x89PNG") for figure in figures)
    lagged = next(line for line in figures[0].axes[0].lines if line.get_label() == "read at exit")
    assert lagged.get_xdata()[0] == pytest.approx(max(cohort.exit[3] - 1, 0))
    marks = [len(each.get_offsets()) for axis in fit.plot_residuals(points=False).axes for each in axis.collections]
    assert max(marks) < 20


def test_bad_requests(fit):
    for ask, message in (
        (lambda: fit.residuals("coxsnell"), "Did you mean 'cox_snell'"),
        (lambda: fit.trajectories(["007"]), "no subject with id 007"),
        (lambda: fit.plot_trajectories(range(100)), "1 to 36 subjects"),
        (lambda: fit.baseline_hazard([-1]), "after the origin"),
        (lambda: fit.hazard_ratio(1, 2, time=50), "outside follow-up"),
        (fit.weight_curve, "no weight curve"),
    ):
        with pytest.raises(lm.LagmarkError, match=message):
            ask()


@pytest.mark.parametrize("design", [{}, {"max_entry": 6}])
def test_a_link_s_deviation_is_that_of_the_true_values_among_those_at_risk(design):
    cohort = lm.simulate(4000, alpha=1.2, lag=0, confounding=1, event_rate=0.7, **design)
    times = np.quantile(cohort.exit[cohort.cause > 0], np.linspace(0.01, 0.99, 50))
    latent = cohort.truth.latent(times)[0]
    at_risk = np.ma.array(latent, mask=(cohort.entry[:, None] >= times) | (cohort.exit[:, None] < times))
    expected = np.sqrt(np.average(at_risk.var(axis=0), weights=at_risk.count(axis=0)))
    assert lm.joint(cohort.truth.formula, cohort).standardised["sd"].item() == pytest.approx(expected, rel=0.03)
    assert np.sqrt(latent.var(axis=0).mean()) > 1.2 * expected


@pytest.mark.parametrize("link", ["value(f0000, lag=2)", "value(f0000, lag=2, early='zero')"])
def test_the_note_on_extrapolation_has_the_figure_of_the_lag_s_support(link):
    fit = lm.joint(link, lm.simulate(1500, max_visits=3, attendance=0.6))
    assert f"for {fit.lag_support().shares['thin'].item():.0%} of the events" in " ".join(fit.notes)


def test_a_fold_does_not_decide_again_whether_subjects_differ():
    cohort = lm.simulate(200, noise_sd=2.2, max_visits=3, event_rate=0.6, seed=1)
    fit = lm.joint("value(f0000) + age", cohort)
    half = cohort.take(np.arange(200) % 2 == 0)
    with pytest.raises(lm.LagmarkError, match="no subject-level variance"):
        lm.joint("value(f0000) + age", half)
    assert fit.fitted.refit_on(half).result.converged
    assert fit.accuracy(landmark=2, within=4, folds=2).table["estimate"].notna().all()
