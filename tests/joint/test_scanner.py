"""A joint scan's rows are the single fits."""

import numpy as np
import pytest

import lagmark as lm


@pytest.mark.parametrize(
    ("formula", "design", "options"),
    [
        ("value({}, lag=1) + age", {"missing": 0.2}, {}),
        ("value(scale({}), lag=1, early='zero') + strata(sex)", {"max_entry": 3}, {}),
        ("value({}) + slope({}) + age", {"competing_alpha": -0.3}, {"baseline_hazard": "weibull", "cause": "event"}),
        ("area({}) + age", {"missing": 0.2}, {"markers": "{} ~ ns(time, 2) + sex + (time | id)"}),
    ],
)
def test_each_row_is_the_single_fit(formula, design, options):
    cohort = lm.simulate(300, features=3, seed=2, **design)

    def given(name):
        return {key: value.replace("{}", name) if key == "markers" else value for key, value in options.items()}

    table = lm.scan(formula.replace("{}", "feature"), cohort, model="joint", **given("feature")).table
    for row in table.itertuples():
        fit = lm.joint(formula.replace("{}", row.feature), cohort, **given(row.feature))
        expected = [*fit.coefficients.iloc[0][["estimate", "std_error"]], fit.tests["p_value"].item()]
        np.testing.assert_allclose([row.estimate, row.std_error, row.p_value], expected, rtol=1e-3)


def test_causes_are_fitted_together_and_tested_apart(tmp_path):
    cohort = lm.simulate(600, features=2, seed=2, competing_alpha=0.1)
    hits = lm.scan("value(feature) + age", cohort, model="joint")
    assert hits.table["cause"].tolist() == ["event", "competing"] * 2
    for row in hits.table.itertuples():
        expected = lm.joint(f"value({row.feature}) + age", cohort).coefficients.loc[
            f"{row.cause}: value({row.feature})"
        ]
        assert (row.estimate, row.std_error) == pytest.approx((expected["estimate"], expected["std_error"]))
        assert np.sqrt(row.chisq) == pytest.approx(abs(expected["z"]), rel=0.1, abs=0.02)
    hits.report(tmp_path / "report.html")
    assert "f0000 and event" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_robust_errors_rescale_the_likelihood_ratio():
    cohort = lm.simulate(300, features=2, seed=2)
    plain, robust = (lm.scan("value(feature)", cohort, model="joint", robust=each).table for each in (False, True))
    np.testing.assert_allclose(robust["chisq"], plain["chisq"] * (plain["std_error"] / robust["std_error"]) ** 2)
    assert robust["std_error"][0] == pytest.approx(
        lm.joint("value(f0000)", cohort, robust=True).coefficients["std_error"].item()
    )


def test_bent_means_are_counted_under_any_transform():
    hits = lm.scan(
        "value(log(feature))",
        lm.datasets.pbcseq(),
        model="joint",
        features=["bili", "protime"],
        lags=[0, 1],
        markers="log(feature) ~ time + (time | id)",
    )
    assert hits.notes[0].startswith("In 1 of 2 features the mean bends over time")
    assert hits.conventions["Lag"] == "The lag is 0 years or 1 year for value(log(feature))."


def test_another_marker_may_adjust():
    cohort = lm.simulate(300, features=3, seed=2)
    row = lm.scan("value(feature) + value(f0000)", cohort, model="joint").table.iloc[0]
    fit = lm.joint(f"value({row['feature']}) + value(f0000)", cohort)
    assert row["estimate"] == pytest.approx(fit.result.estimate[0], rel=1e-3)
    assert row["p_value"] == pytest.approx(fit.coefficients["p_value"].iloc[0], rel=0.1)
