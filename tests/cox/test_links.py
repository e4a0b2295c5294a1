"""Every link against a brute-force reading, and the promises that hold for all of them."""

import functools
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import simpson
from scipy.interpolate import BSpline
from time_rules import TICK, Study, cohort_of

import lagmark as lm
from lagmark.api.cox import CoxFit
from lagmark.models.cox import design, expansion
from lagmark.models.cox.fit import FittedCox
from lagmark.models.cox.inputs import read_inputs
from lagmark.models.cox.model import CoxModel

LINKS = [
    ("value", {}),
    ("value", {"lag": 1.0}),
    ("value", {"lag": 1.0, "early": "zero"}),
    ("value", {"expires": 0.75}),
    ("value", {"lag": 0.5, "early": "zero", "expires": 1.0}),
    ("observed", {"lag": 0.5}),
    ("baseline", {}),
    ("change", {"lag": 0.5}),
    ("slope", {}),
    ("slope", {"lag": 0.75, "early": "zero"}),
    ("area", {}),
    ("area", {"window": 1.5, "lag": 0.5}),
    ("average", {"lag": 0.75}),
    ("average", {"window": 1.0}),
]
WEIGHTED = [("weighted", {"window": 1.5, "df": 4, "early": early}) for early in ("carry", "zero")]


def written(link, marker="a", unit=1.0):
    kind, options = link
    scaled = {name: value * unit if isinstance(value, float) else value for name, value in options.items()}
    return f"{kind}({', '.join([marker, *(f'{name}={value!r}' for name, value in scaled.items())])})"


@functools.cache
def study_of(seed, size=40):
    study = Study.random(seed, size)
    return study, list(study.histories("a"))


def brute_force(histories, read, t):
    """The reading of each subject who is at risk at t."""
    values = {row.id: read(history) for row, history in histories if row.entry < t <= row.exit and history.results}
    return {id: value for id, value in values.items() if not np.isnan(value).any()}


def evaluated(formula, cohort, init):
    return lm.cox(formula, cohort, ties="breslow", init=init, max_iter=0, invariant=False)


@pytest.mark.parametrize("link", LINKS, ids=written)
@pytest.mark.parametrize("seed", [0, 1, 2, 7])
def test_values_and_likelihood_match_brute_force(link, seed):
    (study, histories), (kind, options) = study_of(seed), link
    fit, loglik = evaluated(written(link), study.cohort(), [0.3]), 0.0
    for t in np.arange(TICK, 6.5, TICK):
        expected = brute_force(histories, lambda history, t=t: getattr(history, kind)(t, **options), t)
        found = fit.risk_set(t).set_index("id")[fit.coefficients.index[0]]
        assert found.to_dict() == pytest.approx(expected, abs=1e-12)
        for row, _ in histories:
            if row.event and row.exit == t and row.id in expected:
                loglik += 0.3 * expected[row.id] - np.log(np.exp(0.3 * np.array(list(expected.values()))).sum())
    assert fit.loglik == pytest.approx(loglik, abs=1e-9)


@pytest.mark.parametrize("link", WEIGHTED, ids=written)
@pytest.mark.parametrize("seed", [0, 1, 2, 7])
def test_weighted_matches_numerical_integration(link, seed):
    study, histories = study_of(seed)
    fit = evaluated(written(link), study.cohort(), np.zeros(4))
    splines = BSpline([0] * 4 + [1.5] * 4, np.eye(4), 3)
    ticks = [(low + TICK / 2, splines.integrate(low, low + TICK)) for low in np.arange(0, 1.5, TICK)]
    for t in np.arange(TICK, 6.5, 2 * TICK):
        expected = brute_force(
            histories,
            lambda h, t=t: (
                h.value(t - 1.5 if np.isnan(h.baseline(t)) else t) * 0
                + sum(h.delayed(t, delay, link[1]["early"]) * mass for delay, mass in ticks)
            ),
            t,
        )
        found = fit.risk_set(t).set_index("id")[fit.coefficients.index]
        assert list(found.index) == list(expected)
        np.testing.assert_allclose(found, np.reshape(list(expected.values()), (-1, 4)), atol=1e-12)


def test_a_constant_marker_has_area_and_average_in_closed_form():
    cohort = cohort_of([("P", 9, 1), ("Q", 9, 0)], [("P", 0, 2), ("P", 3, 2), ("Q", 0, 1)])
    fit = evaluated("area(z) + average(z)", cohort, [0, 0])
    assert fit.risk_set(5).loc[0, ["area(z)", "average(z)"]].tolist() == [10, 2]
    assert fit.model.design(cohort, 0.0, after=True).x[0] == pytest.approx([0, 2], abs=1e-8)


def test_a_slope_is_reported_per_unit_and_per_named_deviation():
    fit = lm.cox("slope(I(log(bili) / 100)) + log(bili)", lm.datasets.pbcseq())
    plain = lm.cox("slope(log(bili)) + log(bili)", lm.datasets.pbcseq())
    slope, value = fit.result.effects
    assert slope.sd == pytest.approx(plain.result.effects[0].sd / 100)
    assert "at risk" in slope.sd_of and "a year" in slope.unit
    assert value.sd == pytest.approx(
        np.log(lm.datasets.pbcseq().start_stop(["bili"]).groupby("id")["bili"].first()).std()
    )


@pytest.mark.parametrize("link", LINKS + WEIGHTED, ids=written)
@pytest.mark.parametrize("seed", [0, 5, 7])
def test_z_values_ignore_the_units_of_time_and_marker(link, seed):
    study = study_of(seed, 150)[0]
    z = lm.cox(written(link) + " + age", study.cohort()).coefficients["z"].to_numpy()
    for marker, unit in [("I(a * 1000)", 365.25), ("I(a + 1e6)", 1.0), ("I(a / 1e9)", 1 / 365.25)]:
        other = lm.cox(written(link, marker, unit) + " + I(age + 2020)", study.cohort(unit))
        np.testing.assert_allclose(other.coefficients["z"], z, atol=1e-6)


@pytest.mark.parametrize("link", LINKS + WEIGHTED, ids=written)
def test_values_not_yet_known_change_nothing(link):
    study = study_of(7, 150)[0]
    fit = lm.cox(written(link, "scale(a)") + " + b:age", study.cohort())
    model = CoxModel.restore(fit.result, json.loads(json.dumps(fit.model.state())))
    for t in (0.5, 1.75, 3.0):
        unknown = study.assays["available"] >= t
        changed = study.assays.assign(a=study.assays["a"].mask(unknown, 50.0), b=study.assays["b"].mask(unknown))
        changed["a"] = changed["a"].where(study.assays["a"].notna())
        cohort, at_risk = replace(study, assays=changed).cohort(), fit.risk_set(t)
        columns = [effect.name for effect in fit.result.effects]
        np.testing.assert_allclose(model.design(cohort, t).x[at_risk["id"]], at_risk[columns], atol=1e-12)
        inputs = read_inputs(fit.result.formula, cohort)
        again = CoxFit(FittedCox(*inputs, design.Options(max_iter=0), learnt=model.learnt))
        np.testing.assert_allclose(again.risk_set(t)[columns[0]], at_risk[columns[0]], atol=1e-12)


def test_the_literal_model_depends_on_the_zero_and_the_nuisance_term_mends_it():
    cohort, term = study_of(5, 150)[0].cohort(), "value(I(a + {}), lag=1, early='zero')"
    literal = [lm.cox(term.format(shift), cohort, invariant=False) for shift in (0, 5)]
    mended = [lm.cox(term.format(shift), cohort) for shift in (0, 5)]
    assert abs(literal[0].loglik - literal[1].loglik) > 1e-3
    assert mended[0].loglik == pytest.approx(mended[1].loglik)
    assert len(mended[0].coefficients) == len(mended[0].nuisance) == 1
    alpha, (step, shifted_step) = mended[0].result.estimate[0], (fit.result.estimate[1] for fit in mended)
    assert shifted_step == pytest.approx(step - 5 * alpha)
    np.testing.assert_allclose(mended[0].tests, mended[1].tests, rtol=1e-6)


def test_an_infinite_nuisance_term_leaves_the_association_at_its_limit():
    fit = lm.cox("value(a, lag=1, early='zero')", study_of(7, 150)[0].cohort())
    assert fit.converged and "no finite estimate" in fit.summary()
    table = fit.cohort.start_stop(["a"], lag=1, early="zero")
    limit = lm.cox("Surv(start, stop, event) ~ a + strata(a == 0)", table)
    np.testing.assert_allclose(fit.coefficients, limit.coefficients, rtol=1e-6)


def test_a_nuisance_term_that_others_span_is_dropped():
    cohort = lm.datasets.pbcseq()
    term = "value(log(bili), lag=1, early='zero')"
    assert len(lm.cox(term, cohort).nuisance) == 0
    assert len(lm.cox(f"{term} * trt", cohort).nuisance) == 1
    spanned = lm.cox(f"{term} * trt + trt:(time > 1)", cohort)
    assert len(spanned.nuisance) == 0
    assert spanned.loglik == pytest.approx(lm.cox(f"{term} * trt", cohort).loglik)


def test_a_stretch_before_the_lag_with_no_event_is_dropped_and_counted():
    study = study_of(7, 150)[0]
    late = replace(
        study, subjects=study.subjects.assign(event=study.subjects["event"] & (study.subjects["exit"] > 2.5))
    )
    fit = lm.cox("value(a, lag=1, early='zero')", late.cohort())
    assert fit.converged and len(fit.nuisance) == 0
    assert "person-time" in fit.left_out.query("reason.str.contains('before the lag')")["what"].tolist()


def test_an_expansion_in_many_blocks_gives_the_same_fit_and_diagnostics(monkeypatch):
    cohort, formula = study_of(7, 150)[0].cohort(), "area(a) + age:log(time) + strata(age > 0)"
    whole = lm.cox(formula, cohort, cluster="id")
    monkeypatch.setattr(expansion, "CELLS_IN_A_BLOCK", 500)
    monkeypatch.setattr(expansion, "CELLS_KEPT", 0)
    pieces = lm.cox(formula, cohort, cluster="id")
    assert len(list(pieces.fitted.blocks)) > 5
    for table in (
        lambda fit: fit.coefficients,
        lambda fit: fit.residuals("dfbeta"),
        lambda fit: fit.residuals("scaled_schoenfeld"),
        lambda fit: fit.ph_test(),
        lambda fit: fit.baseline_hazard(centered=True),
        lambda fit: fit.concordance().to_frame(),
        lambda fit: fit.functional_form("age"),
    ):
        pd.testing.assert_frame_equal(table(pieces), table(whole), rtol=1e-7)


def test_categories_strata_and_offsets_can_be_assays():
    study = study_of(0, 150)[0]
    assays = study.assays.assign(stage=np.where(study.assays["b"] > 0, "late", "early")).drop_duplicates(["id", "time"])
    cohort = lm.Cohort(study.subjects, assays)
    table = cohort.start_stop(["a", "b", "stage"])
    for right in ("a + b + stage", "a + strata(stage) + offset(b)", "a:stage + b"):
        ready_made = lm.cox(f"Surv(start, stop, event) ~ {right}", table, id="id")
        fit = lm.cox(right, cohort)
        pd.testing.assert_frame_equal(fit.coefficients, ready_made.coefficients)


def test_the_area_under_the_weight_curve_is_the_effect_of_a_lasting_difference():
    fit = lm.cox("weighted(log(bili), window=2, df=5)", lm.datasets.pbcseq())
    curve = fit.weight_curve()
    low, high = fit.survival_curve(pd.DataFrame({"bili": [1, np.e]})).groupby("id")["cumulative_hazard"].last()
    assert simpson(curve["estimate"], x=curve["delay"]) == pytest.approx(np.log(high / low), abs=1e-6)
    constant = lm.cox("weighted(log(bili), window=2, df=1)", fit.cohort)
    np.testing.assert_allclose(constant.weight_curve()["std_error"], constant.coefficients["std_error"].iloc[0])
