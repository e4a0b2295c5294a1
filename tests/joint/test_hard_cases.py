"""Units, degenerate data and bad requests."""

import numpy as np
import pytest

import lagmark as lm

FORMULA = "value(f0000, lag=1) + age"
LINE = "f0000 ~ time + (time | id)"


@pytest.fixture(scope="module")
def tables():
    return lm.datasets.simulate_tables(300, features=3, seed=2)


def fit_to(tables, formula=FORMULA, subjects=None, assays=None, **options):
    return lm.joint(formula, lm.Cohort(tables[0].assign(**subjects or {}), tables[1].assign(**assays or {})), **options)


def level_marker(tables, noise, seed=0):
    """Subjects differ in level and not in slope."""
    rng, (subjects, assays) = np.random.default_rng(seed), tables
    level = rng.normal(size=len(subjects)) + subjects["event"].to_numpy()
    return level[assays["id"]] + 2 * assays["time"] + noise * rng.normal(size=len(assays))


@pytest.mark.parametrize("baseline", ["spline", "weibull", "piecewise"])
@pytest.mark.parametrize(
    "link",
    [
        "value(f0000, lag={0})",
        "value(f0000, lag={0}, early='zero')",
        "value(f0000) + slope(f0000, lag={0}, early='zero')",
        "area(f0000)",
        "area(f0000, window={0}, lag={0})",
        "average(f0000, window={0})",
        "weighted(f0000, window={0}, df=2)",
        "weighted(f0000, window={0}, df=2, early='zero')",
        "value(f0000):cut(time, [{0}])",
        "value(f0000) + value(f0000):ns(time, 2)",
    ],
)
def test_units_and_zeros_change_no_z_value(tables, link, baseline):
    subjects, assays = tables

    def z(year=1.0, scale=1.0, shift=0.0):
        columns = {"exit": subjects["exit"] * year, "age": subjects["age"] + shift / 500}
        values = {"time": assays["time"] * year, "f0000": assays["f0000"] * scale + shift}
        fit = fit_to(tables, link.format(2 * year) + " + age", columns, values, baseline_hazard=baseline)
        assert fit.converged
        return fit.coefficients["z"].to_numpy()

    np.testing.assert_allclose([z(year=365.25), z(scale=1000), z(shift=1e6)], [z()] * 3, atol=1e-4)


def test_the_literal_zero_rule_depends_on_the_units():
    cohort, term = lm.datasets.pbcseq(), "value(log(bili * {}), lag=2, early='zero') + trt + age"
    alphas = {
        invariant: [lm.joint(term.format(k), cohort, invariant=invariant).result.estimate[0] for k in (1, 17.1)]
        for invariant in (True, False)
    }
    assert alphas[True][0] == pytest.approx(alphas[True][1], abs=1e-6)
    assert abs(alphas[False][0] - alphas[False][1]) > 0.05


def test_shuffled_tables_and_threads_give_the_same_fit():
    subjects, assays = lm.datasets.simulate_tables(3000, seed=3)
    one = lm.joint(FORMULA, lm.Cohort(subjects, assays), n_jobs=1)
    shuffled = lm.Cohort(subjects.sample(frac=1, random_state=1), assays.sample(frac=1, random_state=2))
    np.testing.assert_allclose(lm.joint(FORMULA, shuffled, n_jobs=2).coefficients, one.coefficients, rtol=1e-7)


@pytest.mark.parametrize("noise", [0.02, 0.5])
def test_no_slope_variance_fits_with_a_note_where_d_is_singular(tables, noise):
    fits = [fit_to(tables, assays={"f0000": level_marker(tables, noise, seed)}) for seed in range(12)]
    assert all(fit.converged for fit in fits)
    assert any("singular" in note for fit in fits for note in fit.notes)


@pytest.mark.parametrize(
    "options",
    [
        {"max_visits": 2},
        {"visit_spacing": 0.25},
        {"alpha": 3.0},
        {"alpha": 2.0, "noise_sd": 2.0},
        {"event_rate": 0.04},
        {"max_entry": 8, "alpha": 1.0, "event_rate": 0.7},
    ],
)
def test_awkward_designs_converge_near_the_truth(options):
    cohort = lm.simulate(400, **options)
    fit = lm.joint(cohort.truth.formula, cohort)
    assert fit.converged
    assert abs(fit.result.estimate[0] - cohort.truth.coefficients.iloc[0]) < 3 * fit.coefficients["std_error"].iloc[0]


def test_a_random_intercept_alone(tables):
    fit = fit_to(tables, markers="f0000 ~ time + (1 | id)")
    assert fit.converged
    assert fit.parameters.query("group == 'Random effects'")["name"].tolist() == ["SD of (Intercept)"]


@pytest.mark.parametrize("formula", ["value(f0000, lag=1) + sex", "area(f0000, window=2) + sex"])
def test_age_as_the_time_scale(tables, formula):
    subjects, assays = tables
    aged = subjects.assign(entry=subjects["age"], exit=subjects["age"] + subjects["exit"])
    cohort = lm.Cohort(aged, assays.assign(time=assays["time"] + aged["age"].to_numpy()[assays["id"]]), entry="entry")
    fit = lm.joint(formula, cohort)
    assert fit.converged
    assert fit.coefficients["z"].iloc[0] > 5


def test_skew_is_not_taken_for_selection_before_entry():
    subjects, assays = lm.datasets.simulate_tables(3000, features=2, max_entry=9, alpha=-0.3, event_rate=0.9)
    cohort = lm.Cohort(subjects, assays.assign(**np.exp(assays[["f0000", "f0001"]] / 2)), entry="entry")
    acting, null = (lm.joint(f"value({name})", cohort).coefficients["z"].item() for name in ("f0000", "f0001"))
    assert acting < -5
    assert abs(null) < 2.5


def test_nearly_collinear_weights_are_not_taken_for_separation():
    fit = lm.joint("weighted(log(bili), window=1, df=5)", lm.datasets.pbcseq())
    assert fit.converged


@pytest.mark.parametrize("curve", ["ns(time, 2)", "ns(time, 3)", "bs(time, df=4)", "poly(time, 2)", "log(time)"])
def test_a_smooth_association_over_time_fits_beside_a_spline_baseline(curve):
    assert lm.joint(f"value(log(bili)) + value(log(bili)):{curve}", lm.datasets.pbcseq()).converged


@pytest.mark.parametrize("seed", range(6))
def test_a_weight_curve_under_the_zero_rule_fits_with_few_early_events(seed):
    assert lm.joint("weighted(f0000, window=3, early='zero') + age", lm.simulate(400, seed=seed)).converged


def test_a_lone_late_event_does_not_bend_the_baseline(tables):
    last = tables[0].index == tables[0]["exit"].idxmax()
    fit = fit_to(tables, subjects={"exit": tables[0]["exit"].mask(last, 99), "event": tables[0]["event"].mask(last, 1)})
    assert fit.converged


def test_a_stratum_with_no_event_has_no_hazard(tables):
    quiet = (tables[0]["event"] == 0) & (tables[0]["id"] < 30)
    fit = fit_to(tables, f"{FORMULA} + strata(site)", {"site": np.where(quiet, "quiet", "busy")})
    assert fit.converged
    assert (fit.baseline_hazard().query("stratum == 'site=quiet'")["hazard"] == 0).all()


def test_a_stretch_with_no_event_before_a_zero_rule_is_dropped_and_counted(tables):
    lag = tables[0].query("event == 1")["exit"].min() / 2
    fit = fit_to(tables, f"value(f0000, lag={lag}, early='zero')")
    assert fit.nuisance.empty
    assert fit.left_out.query("what == 'person-time'")["count"].item() == pytest.approx(300 * lag)


def test_washout_ignores_the_samples_near_exit(tables):
    subjects, assays = tables
    early = assays["time"] <= subjects["exit"].to_numpy()[assays["id"]] - 1
    washed = fit_to(tables, washout=1)
    np.testing.assert_allclose(washed.coefficients, fit_to((subjects, assays[early])).coefficients, rtol=1e-9)
    assert washed.left_out.query("what == 'samples'")["count"].item() == (~early).sum()


def test_a_plate_adjusts_the_measurement_only(tables):
    plate = np.random.default_rng(1).integers(0, 2, len(tables[1]))
    markers = "f0000 ~ time + plate + (time | id)"
    fits = [
        fit_to(tables, assays={"plate": plate, "f0000": tables[1]["f0000"] + shift * plate}, markers=markers)
        for shift in (0, 5)
    ]
    np.testing.assert_allclose(fits[0].coefficients["z"], fits[1].coefficients["z"], atol=5e-3)


def test_robust_errors_match_the_jackknife():
    subjects, assays = lm.datasets.simulate_tables(120, seed=3, noise_df=3, event_rate=0.7)

    def fit(kept, **options):
        return lm.joint(FORMULA, lm.Cohort(subjects[kept], assays), markers=LINE, baseline_hazard="weibull", **options)

    def estimates(found):
        return [*found.coefficients["estimate"], found.parameters["estimate"][2]]

    jackknife = np.sqrt(119 * np.var([estimates(fit(subjects["id"] != left)) for left in range(120)], axis=0))
    robust, plain = fit(subjects["id"] >= 0, robust=True), fit(subjects["id"] >= 0)
    errors = [*robust.coefficients["std_error"], robust.parameters["std_error"][2]]
    np.testing.assert_allclose(errors, jackknife, rtol=0.12)
    assert errors[2] > 1.5 * plain.parameters["std_error"][2]


def test_ridge_shrinks_as_the_quadratic_approximation_says(tables):
    plain, shrunk = (fit_to(tables, "value(f0001) + age", ridge=ridge) for ridge in (0, 100))
    error = plain.standardised["std_error"].item()
    assert shrunk.result.estimate[0] == pytest.approx(plain.result.estimate[0] / (1 + 100 * error**2), rel=0.02)


def test_the_likelihood_ratio_is_against_the_separate_fits(tables):
    fit = fit_to(tables, robust=False)
    assert fit.tests["chisq"].item() == pytest.approx(2 * (fit.loglik - fit_to(tables, ridge=1e12).loglik), abs=0.01)


def test_a_narrow_slope_is_reported_per_deviation_too(tables):
    fit = fit_to(tables, "slope(f0000) + age", assays={"f0000": tables[1]["f0000"] / 30})
    row = fit.standardised.iloc[0]
    assert row["sd"] == pytest.approx(0.01, rel=0.15)
    assert row["estimate"] == pytest.approx(fit.result.estimate[0] * row["sd"])
    assert row["sd_of"] in " ".join(fit.summary().split())


@pytest.mark.parametrize(
    ("formula", "subjects", "assays", "options", "message"),
    [
        (f"{FORMULA} + z", {"z": 3.3}, {}, {}, "'z' is constant"),
        (f"{FORMULA} + z", {"z": lambda s: 2 * s["age"]}, {}, {}, "'z' is constant, or repeats"),
        (f"{FORMULA} + z", {"z": lambda s: s["event"]}, {}, {}, "'z' separates"),
        (FORMULA, {"event": 0}, {}, {}, "no events"),
        (FORMULA, {}, {"f0000": 2.0}, {}, "f0000 is constant"),
        (FORMULA, {}, {"f0000": lambda a: np.sin(1e3 * a.index**2)}, {}, "no subject-level variance"),
        (FORMULA, {}, {"f0000": lambda a: a["id"] * 1.0}, {}, "no measurement error"),
        ("value(f0000) + value(f0001)", {}, {"f0001": lambda a: 2 * a["f0000"]}, {}, "f0001 repeats f0000"),
        ("value(log(f0000))", {}, {}, {}, r"log\(f0000\)"),
        ("slope(f0000)", {}, {}, {"markers": "f0000 ~ time + (1 | id)"}, "no random slope"),
        ("f0000 + age", {}, {}, {}, r"value\(f0000\).*observed\(f0000\)"),
        ("age", {}, {}, {}, "needs a link"),
        ("value(f0000):value(f0001)", {}, {}, {}, "two latent"),
        ("value(f0000, lag=11)", {}, {}, {}, "longer than all follow-up"),
        (FORMULA, {}, {}, {"markers": "f0001 ~ time + (time | id)"}, "the hazard reads f0000"),
        (FORMULA, {}, {}, {"baseline_hazard": "weibul"}, "Did you mean 'weibull'"),
        (FORMULA, {}, {}, {"baseline_hazard": "weibull", "knots": [1]}, "no knots"),
        (FORMULA, {}, {}, {"knots": list(range(1, 10_000))}, "the limit is 100"),
        (FORMULA, {}, {"g": lambda a: a.index % 700}, {"markers": "f0000 ~ C(g) + (1 | id)"}, "the limit is 600"),
        (f"{FORMULA} + C(g):sex + C(g):age", {"g": lambda s: s["id"]}, {}, {}, "at most 500"),
        (f"{FORMULA} + C(g):ns(age, 30):ns(bmi, 30)", {"g": lambda s: s["id"]}, {}, {}, "limit is 10,000"),
        ("value(feature)", {}, {}, {"features": range(10**9)}, "limit is 10,000,000"),
        (FORMULA, {}, {}, {"origin": 1}, "earliest entry"),
        (FORMULA, {}, {}, {"rank": 2}, "low-rank"),
        (FORMULA, {}, {}, {"features": ["f0001"]}, "keyword `feature`"),
        (f"{FORMULA} + strata(z)", {"z": lambda s: s["id"]}, {}, {}, "at most 200"),
    ],
)
def test_refusals_name_the_cause(tables, formula, subjects, assays, options, message):
    with pytest.raises(lm.LagmarkError, match=message):
        fit_to(tables, formula, subjects, assays, **options)


def test_a_slope_link_needs_subjects_to_differ_in_slope(tables):
    with pytest.raises(lm.LagmarkError, match="no subject-level variance in its slope"):
        fit_to(tables, "value(f0000) + slope(f0000)", assays={"f0000": level_marker(tables, 0.5)})


def test_skewed_noise_is_refused_and_a_skewed_marker_is_not():
    subjects, assays = lm.datasets.simulate_tables(300, features=40, seed=2)
    skewed = assays.assign(**np.exp(2 * assays.iloc[:, 2:]))
    noise = assays.assign(
        **dict(zip(assays.columns[2:], np.random.default_rng(1).lognormal(size=(40, len(assays))), strict=True))
    )
    statuses = [
        lm.scan("value(feature)", lm.Cohort(subjects, each), model="joint").table["status"] for each in (skewed, noise)
    ]
    assert (statuses[0] == "ok").all()
    assert (statuses[1] == "no_subject_variance").all()


def test_a_bent_mean_is_noted_until_it_is_modelled(tables):
    bent = {"f0000": tables[1]["f0000"] + np.sqrt(tables[1]["time"])}
    fits = (
        fit_to(tables, assays=bent, markers=LINE),
        fit_to(tables, assays=bent, markers="f0000 ~ ns(time, 3) + (time | id)"),
        fit_to(tables, markers=LINE),
        fit_to(tables, assays=bent),
    )
    assert ["bends over time" in " ".join(fit.notes) for fit in fits] == [True, False, False, False]


def test_a_marker_that_counts_down_to_exit_separates(tables):
    subjects, assays = tables
    countdown = assays["time"] - subjects["exit"].to_numpy()[assays["id"]] + assays["f0001"].diff().fillna(0) / 50
    with pytest.raises(lm.LagmarkError, match=r"'value\(f0000, lag=1\)' separates"):
        fit_to(tables, assays={"f0000": countdown})


@pytest.mark.parametrize(
    ("subjects", "features", "message"),
    [(100, 8, "Try covariance='low-rank'"), (60, 30, "ridge="), (60, 61, "limit is 60")],
)
def test_a_model_too_large_for_the_data_is_offered_a_smaller_one(subjects, features, message):
    with pytest.raises(lm.LagmarkError, match=message):
        lm.joint("value(feature)", lm.simulate(subjects, features))
