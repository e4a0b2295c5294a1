"""Time scans of 5,000 subjects beside loops in R: python benchmarks/scan.py [PART ...]

The parts are cox, joint, memory, noise, cox-null and joint-null; by default all run. Times are a feature, from a cohort
in memory to the finished table.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from harness import Row, best_time, peak_memory, print_table, run_r

import lagmark as lm

FORMULA, SUBJECTS = "value(feature, lag=1) + age + sex + bmi", 5_000
# By model: the features that are timed, the peer, its R packages, and the ratio to reach on one core.
WORK = {"cox": (2_048, "R agreg.fit", ["survival"], 20.0), "joint": (96, "R JM", ["JM"], 1000.0)}
FEATURES_IN_R, LINE = 20, "feature ~ time + (time | id)"


def time_in_r(model: str, subjects: pd.DataFrame, assays: pd.DataFrame) -> float | None:
    """R's seconds a feature, once its estimates are seen to be ours."""
    few = assays.iloc[:, : 2 + FEATURES_IN_R]
    cohort = lm.Cohort(subjects, few)
    with tempfile.TemporaryDirectory() as folder:
        for name, frame in (("subjects", subjects), ("assays", few), ("rows", cohort.start_stop(lag=1))):
            frame.to_csv(Path(folder, f"{name}.csv"), index=False)
        found = run_r(Path(__file__).with_suffix(".R"), folder, model, packages=[*WORK[model][2], "jsonlite"])
    if found is None:
        return None
    ours = lm.scan(FORMULA, cohort, model, features=None if model == "cox" else ["f0001"]).table
    error = np.abs(ours["estimate"] - found["estimate"]) / ours["std_error"]
    assert error.max() < (1e-4 if model == "cox" else 0.25), f"R's estimates are {error.max():.2g} standard errors off"
    return found["seconds"]


def speed(model: str) -> None:
    n_features, peer, _, target = WORK[model]
    subjects, assays = lm.datasets.simulate_tables(SUBJECTS, features=n_features)
    cohort = lm.Cohort(subjects, assays)
    values = cohort.read_features(cohort.features)

    def timed(cells: np.ndarray, n_jobs: int = 1, **options) -> float:
        data = cohort.with_features(cohort.features, cells)
        return (
            best_time(lambda: lm.scan(FORMULA, data, model, n_jobs=n_jobs, progress=False, **options), budget=4)
            / n_features
        )

    usual, work = timed(values), f"{model.capitalize()} scan"
    gaps = np.where(np.random.default_rng(1).random(values.shape) < 0.2, np.nan, values)
    theirs = time_in_r(model, subjects, assays)
    as_peer = [Row(f"{work}, JM's line", timed(values, markers=LINE), peer, theirs, 480)] if model == "joint" else []
    print_table(
        [
            Row(f"{work}, one core", usual, peer, theirs, target),
            *as_peer,
            Row(f"{work}, two cores", timed(values, n_jobs=2), "one core", usual, 1.7),
            Row(f"{work}, 20% missing", timed(gaps), "complete", usual, 0.67),
            Row(f"{work}, log-normal", timed(np.exp(values)), "Gaussian", usual, 0.2),
        ]
    )


def memory(n_features: int = 20_000) -> None:
    subjects, assays = lm.datasets.simulate_tables(SUBJECTS, features=200)
    columns = {name: pa.array(assays[name]) for name in assays}
    stored = list(columns.values())[2:]
    columns |= {f"f{place:04d}": stored[place % len(stored)] for place in range(n_features)}
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(folder, f"{name}.parquet")) for name in ("subjects", "assays")]
        subjects.to_parquet(paths[0])
        pq.write_table(pa.table(columns), paths[1], use_dictionary=False)
        code = f"import lagmark as lm; assert lm.scan({FORMULA!r}, lm.Cohort(*{paths!r})).n_tested == {n_features}"
        print(f"Cox scan of {n_features:,} features from Parquet: {peak_memory(code):.2f} GB at the peak (limit 1.5)")


def calibration(model: str, n_features: int = 5_000) -> None:
    for n_subjects in (300, SUBJECTS):
        cohort = lm.simulate(n_subjects, features=n_features + 1)
        table = lm.scan(FORMULA, cohort, model, features=cohort.features[1:], progress=False).table
        p_value = table["p_value"].dropna()
        print(
            f"{model}, {n_subjects:,} subjects, {n_features:,} null features: {len(p_value):,} ok, "
            f"{(p_value < 0.05).mean():.3f} with p < 0.05, {(p_value < 0.001).sum()} with p < 0.001",
            flush=True,
        )


def noise(n_features: int = 2_000) -> None:
    for n_subjects in (300, SUBJECTS):
        cohort = lm.simulate(n_subjects, features=n_features)
        cells = np.random.default_rng(1).normal(size=(n_features, len(cohort.samples)))
        hits = lm.scan(FORMULA, cohort.with_features(cohort.features, cells), "joint", progress=False)
        print(f"joint, {n_subjects:,} subjects, {n_features:,} features of pure noise: {hits.statuses}", flush=True)


PARTS = {model: partial(speed, model) for model in WORK} | {"memory": memory, "noise": noise}
PARTS |= {f"{model}-null": partial(calibration, model) for model in WORK}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
