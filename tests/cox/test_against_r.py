"""Fits and diagnostics against values stored from R's survival package by reference/make.R."""

import functools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lagmark as lm

FOLDER = Path(__file__).parent / "reference"
STORED = json.loads((FOLDER / "values.json").read_text())
TABLES = {name: pd.read_csv(FOLDER / f"{name}.csv") for name in ("heart", "pbcseq")}
close = functools.partial(np.testing.assert_allclose, rtol=1e-6, atol=1e-8)


def label(case):
    return f"{case['data']}-{case['ties']}" + "-weighted" * case["weighted"] + "-strata" * ("strata" in case["formula"])


@pytest.fixture(scope="module", params=STORED["grid"], ids=label)
def pair(request):
    case = request.param
    options = {"ties": case["ties"], "weights": "w" if case["weighted"] else None}
    return case, lm.cox(case["formula"], TABLES[case["data"]], id="id", cluster="id", **options)


def matches(found, stored):
    values = np.asarray(found, dtype=float).reshape(stored["n"], -1)
    close(values[:: stored["stride"]], stored["rows"])
    close((values**2).sum(axis=0), stored["squares"])


def test_estimates_errors_and_tests(pair):
    case, fit = pair
    close(fit.coefficients["estimate"], case["estimate"])
    close(fit.fitted.estimate.vcov, case["vcov"])
    close(fit.vcov, case["robust"])
    close(fit.loglik, case["loglik"], rtol=1e-9)
    close(fit.tests["chisq"], case["tests"])


@pytest.mark.parametrize("by", ["row", "subject"])
def test_residuals(pair, by):
    case, fit = pair
    for kind, stored in case[by].items():
        matches(fit.residuals(kind, by=by), stored)


def test_schoenfeld_residuals(pair):
    case, fit = pair
    for kind in ("schoenfeld", "scaled_schoenfeld"):
        matches(fit.residuals(kind), case[kind])


def test_proportional_hazards(pair):
    case, fit = pair
    for transform, stored in case["ph"].items():
        close(fit.ph_test(transform), stored)


def test_concordance(pair):
    case, fit = pair
    close(fit.concordance()[["concordance", "std_error"]], case["concordance"])


def test_baseline_hazard(pair):
    case, fit = pair
    matches(fit.baseline_hazard()[["time", "cumulative_hazard"]], case["baseline"])


def test_survival_along_a_path(pair):
    case, fit = pair
    curve = fit.survival_curve(TABLES[case["data"]].query("id == 4"))
    matches(curve[["time", "cumulative_hazard", "std_error", "survival_low", "survival_high"]], case["path"])


@pytest.mark.parametrize("case", STORED["others"], ids=lambda case: case["formula"])
def test_time_varying_coefficients_offsets_and_products(case):
    fit = lm.cox("Surv(start, stop, event) ~ " + case["formula"], TABLES["heart"], id="id")
    close(fit.coefficients["estimate"], case["estimate"])
    close(fit.coefficients["std_error"], case["std_error"])
    close(fit.loglik, case["loglik"], rtol=1e-9)
