"""Summaries, and the numbers in them."""

import io
import math
import pickle
import sys

import numpy as np
import pytest

import lagmark as lm
from lagmark.report.document import Section, Summary, Table
from lagmark.report.finding import finding, in_words
from lagmark.report.numbers import counted, number, p_value, ratio


@pytest.fixture(scope="module")
def cohort():
    return lm.datasets.pbcseq()


def test_numbers():
    values = (1234.56, 0.00123456, -0.5, 1.5e-9, 0.0, -0.0, math.inf, math.nan)
    assert list(map(number, values)) == ["1235", "0.001235", "-0.5000", "1.500e-09", "0", "0", "inf", "-"]
    assert list(map(p_value, (0.0, 2e-7, 0.0312, math.nan))) == ["<1e-300", "2.0e-07", "0.031", "-"]
    assert [counted(1, "events"), counted(1945, "samples")] == ["1 event", "1,945 samples"]


def test_a_ratio_near_one_is_told_from_its_limits():
    assert ratio(3.0812, 2.631, 3.618) == ("3.08", "2.63 to 3.62")
    assert ratio(1.0001, 1.00004, 1.00016) == ("1.00010", "1.00004 to 1.00016")
    assert ratio(math.inf, 0.0, math.inf) == ("inf", "0 to inf")


@pytest.mark.parametrize("estimator", ["cox", "joint"])
def test_a_summary_states_its_conventions_and_units(cohort, estimator):
    fit = getattr(lm, estimator)("value(log(bili), lag='1y') + age", cohort)
    text = " ".join(fit.summary().split())
    assert repr(fit.summary()) == repr(fit) == str(fit.summary())
    for phrase in ("1 year", "carry", "per 1 of log(bili)", "association", "Left out", "312 subjects with 140 events"):
        assert phrase in text
    assert {"Intervals", "Ties", "Lag", "Early rule"} <= set(fit.result.conventions)
    assert ("lead time" in text) == (estimator == "joint")


def test_the_ratio_per_standard_deviation_does_not_depend_on_the_unit(cohort):
    plain, scaled = (lm.cox(formula, cohort).standardised.iloc[0] for formula in ("albumin", "I(albumin * 100)"))
    first = cohort.assay_column("albumin").groupby(cohort.samples.subject).first()
    assert plain["sd"] == pytest.approx(first.std())
    assert plain["hazard_ratio"] == pytest.approx(scaled["hazard_ratio"])
    assert plain["hazard_ratio"] == pytest.approx(lm.cox("albumin", cohort).coefficients.iloc[0, 4] ** first.std())


def test_nuisance_terms_are_in_the_summary_and_not_among_the_coefficients():
    fit = lm.cox("value(f0000, lag=1, early='zero') + age", lm.simulate(300, max_entry=4))
    assert len(fit.coefficients) == len(fit.vcov) == 2
    np.testing.assert_allclose(np.sqrt(np.diag(fit.vcov)), fit.coefficients["std_error"])
    assert fit.nuisance.index[0] in fit.summary()


def test_names_stay_text_in_a_notebook_and_a_terminal():
    name = "<b>\x1b[2J{0}"
    summary = Summary([Section(name, Table([name], [[name]]), [name], {name: name}, [name])])
    assert "<b>" not in summary._repr_html_()
    assert "\x1b" not in summary
    assert pickle.loads(pickle.dumps(summary))._repr_html_() == summary._repr_html_()


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("value(log(bili), lag=1)", "the level of log(bili) 1 year earlier"),
        ("slope(`IL-6`, lag=0)", "the rate of change of IL-6"),
        ("average(bili, 2, lag='6mo')", "the average level of bili over a window of 2 years 6 months earlier"),
        ("value(bili):trt", "the term value(bili):trt"),
        ("value(bili):IL-6 (pg/mL)", "the term value(bili):IL-6 (pg/mL)"),
    ],
)
def test_links_in_words(term, words):
    assert in_words(term, "years") == words


def test_the_finding_follows_the_evidence(cohort):
    albumin, noise, curved, _ = finding(lm.cox("albumin + slope(chol) + ns(log(bili), df=2) + age", cohort).result)
    assert "the lower the hazard" in albumin
    assert "not clearly associated" in noise
    assert "2 coefficients" in curved


def test_results_print_on_a_stream_without_greek(monkeypatch):
    subjects, assays = lm.datasets.simulate_tables(150, features=2)
    cohort = lm.Cohort(subjects, assays.rename(columns={"f0000": "TNFα"}))
    fit = lm.cox("`TNFα`", cohort)
    results = [fit, fit.summary(), lm.joint("value(`TNFα`)", cohort), lm.scan("feature", cohort), fit.lag_profile()]
    results += [fit.accuracy(landmark=1, within=2), lm.penalized_cox("feature", cohort).summary(0.001)]
    for encoding, name in (("cp1252", rb"TNF\u03b1"), ("utf-8", "TNFα".encode())):
        for result in results:
            monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding))
            print(result, cohort, cohort.audit(), flush=True)
            assert name in sys.stdout.buffer.getvalue()
