"""The cohorts of growth.py. Each has age, sex and site, markers m0, m1 and so on, and time in years."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from harness import run_r

import lagmark as lm

MARKERS = 32
NAFLD = "cat(jsonlite::toJSON(list(survival::nafld1, survival::nafld2), dataframe = 'columns', na = 'null'))"


@dataclass
class Case:
    subjects: pd.DataFrame
    assays: pd.DataFrame

    def __post_init__(self) -> None:
        self.cohort = lm.Cohort(self.subjects, self.assays, duplicates="mean")


def simulated(seed: int, per_site: int | None = None, **options: float) -> Callable[[int, int], Case]:
    def make(size: int, times: int) -> Case:
        subjects, assays = lm.datasets.simulate_tables(size * times, MARKERS, seed, **options)
        assays.columns = ["id", "time", *(f"m{place}" for place in range(MARKERS))]
        return Case(subjects.assign(site=subjects["id"] // (per_site or len(subjects))), assays)

    return make


def repeated(subjects: pd.DataFrame, assays: pd.DataFrame, times: int) -> Case:
    step = subjects["id"].max() + 1
    people = [subjects.assign(id=subjects["id"] + k * step, exit=subjects["exit"] + k / 1e4) for k in range(times)]
    samples = [assays.assign(id=assays["id"] + k * step) for k in range(times)]
    return Case(pd.concat(people, ignore_index=True).assign(site=0), pd.concat(samples, ignore_index=True))


def pbcseq(_: int, times: int) -> Case:
    cohort = lm.datasets.pbcseq()
    assays = pd.DataFrame(np.log(cohort.read_features(cohort.features).T)).add_prefix("m")
    assays = assays.assign(id=cohort.ids[cohort.samples.subject], time=cohort.samples.time)
    return repeated(cohort.subjects.rename(columns={"female": "sex"}), assays, times)


@functools.cache
def _nafld_tables() -> list[pd.DataFrame]:
    return [pd.DataFrame(table) for table in run_r(NAFLD, packages=["survival", "jsonlite"]) or ()]


def nafld(_: int, times: int) -> Case | None:
    """The fatty liver cohort of R's survival package (Allen et al. 2018): a tenth of it, and then all."""
    if not _nafld_tables():
        return None
    people, tests = (table[table["id"] % 10 < times] for table in _nafld_tables())
    subjects = people[["id", "age"]].assign(sex=people["male"], exit=people["futime"] / 365.25, event=people["status"])
    values = tests.pivot_table("value", ["id", "days"], "test")[["hdl", "chol", "sbp", "dbp"]].dropna(how="all")
    assays = np.log(values.where(values > 0)).set_axis(["m0", "m1", "m2", "m3"], axis=1).reset_index()
    return Case(subjects.assign(site=0), assays.assign(time=assays["days"] / 365.25).drop(columns="days"))


WORKLOADS: dict[str, Callable[[int, int], Case | None]] = {
    "plain": simulated(101),
    "2-visits": simulated(102, max_visits=2, attendance=1),
    "40-visits": simulated(103, visit_spacing=0.25, attendance=1),
    "ties": simulated(104, exit_step=1),
    "rare": simulated(105, event_rate=0.02),
    "strata": simulated(106, per_site=8),
    "missing": simulated(107, missing=0.3),
    "pbcseq": pbcseq,
    "nafld": nafld,
}
