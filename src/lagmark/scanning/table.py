"""A scan's two tables: a row for each feature and lag, and a row for each feature."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np
import pandas as pd

from lagmark.numerics.distributions import chi_square_p
from lagmark.records.protocols import FeatureFit
from lagmark.records.result import wald_table
from lagmark.scanning.job import Fits
from lagmark.scanning.multiplicity import Adjustment


def scan_table(fits: Fits, lags: Sequence[float], causes: Sequence[str], adjustment: Adjustment) -> pd.DataFrame:
    """Rows by feature, lag and cause. Only a row whose status is "ok" has an estimate and a test."""
    rows = [fit for by_lag in fits.values() for fit in by_lag]
    found = {field.name: [getattr(fit, field.name) for fit in rows] for field in fields(FeatureFit)}
    ok = np.array(found["status"]) == "ok"
    estimate, std_error, chisq = (np.where(ok, found[name], np.nan) for name in ("estimate", "std_error", "chisq"))
    sd, p_value = np.array(found["sd"], dtype=float), chi_square_p(chisq, found["df"])
    names = [name for name in fits for _ in range(len(lags) * len(causes))]
    per_unit, per_sd = wald_table(names, estimate, std_error), wald_table(names, estimate * sd, std_error * sd)
    columns = {
        "feature": names,
        "lag": np.tile(np.repeat(np.array(lags, dtype=float), len(causes)), len(fits)),
        **({"cause": list(causes) * len(lags) * len(fits)} if len(causes) > 1 else {}),
        "estimate": estimate,
        "std_error": std_error,
        "p_value": p_value,
        "q_value": adjustment.apply(p_value),
        **{name: per_unit[name].to_numpy() for name in ("hazard_ratio", "hr_low", "hr_high")},
        "sd": sd,
        "estimate_per_sd": estimate * sd,
        "hr_per_sd": per_sd["hazard_ratio"].to_numpy(),
        "hr_per_sd_low": per_sd["hr_low"].to_numpy(),
        "hr_per_sd_high": per_sd["hr_high"].to_numpy(),
        "chisq": chisq,
        "df": found["df"],
        "z": per_unit["z"].to_numpy(),
        "p_wald": per_unit["p_value"].to_numpy(),
        **{name: found[name] for name in ("n_samples", "n_subjects", "n_events", "status", "note")},
    }
    return pd.DataFrame(columns)


def annotated(table: pd.DataFrame, annotations: pd.DataFrame | None) -> pd.DataFrame:
    """The table with what is known of each feature. An annotation never takes the name of a result."""
    if annotations is None:
        return table
    renamed = {name: f"{name}_annotation" for name in annotations if name in table or name == "cause"}
    return table.join(annotations.rename(columns=renamed), on="feature")


def best_rows(table: pd.DataFrame, n_rows: int, adjustment: Adjustment) -> pd.DataFrame:
    """The best of each feature's `n_rows` rows. The p-values pay for that choice by Bonferroni's rule."""
    by_row = table["p_value"].to_numpy().reshape(-1, n_rows)
    # p-values too small for a float tie at 0; their statistics do not.
    order = np.lexsort((-table["chisq"].to_numpy().reshape(-1, n_rows), by_row), axis=1)
    best = table.iloc[np.arange(len(by_row)) * n_rows + order[:, 0]].reset_index(drop=True)
    p_value, p_wald = (np.minimum(n_rows * best[name].to_numpy(), 1.0) for name in ("p_value", "p_wald"))
    return best.assign(p_value=p_value, q_value=adjustment.apply(p_value), p_wald=p_wald)


def strongest_first(table: pd.DataFrame) -> pd.DataFrame:
    """The rows that have a test, from the smallest p-value."""
    tested = table[table["status"] == "ok"]
    return tested.sort_values(["p_value", "chisq"], ascending=[True, False], kind="stable").reset_index(drop=True)
