"""Time Cox fits and interval building beside whichever peers are installed: python benchmarks/cox.py [SUBJECTS ...]

Every timing is on one thread, from tables in memory to estimates with standard errors. lagmark's time "from a
cohort" includes building the cohort and its intervals, which the peers are given.
"""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from operator import methodcaller
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Row, best_time, has_module, peak_memory, print_table, run_r
from threadpoolctl import threadpool_limits

import lagmark as lm

COVARIATES = ["age", "sex", "bmi"]
WORK = {5_000: (1, 3.0), 200_000: (8, 8.0)}  # subjects: the number of markers, and the ratio to reach
TMERGE_TARGET = 20.0


def time_in_r(
    folder: Path, terms: list[str], subjects: pd.DataFrame, assays: pd.DataFrame, table: pd.DataFrame
) -> dict:
    """R's seconds for coxph, agreg.fit and tmerge, and its estimates."""
    for name, frame in (("subjects", subjects), ("assays", assays), ("table", table)):
        folder.joinpath(name).mkdir()
        for column in frame:
            frame[column].to_numpy(float).tofile(folder / name / column)
    return run_r(Path(__file__).with_suffix(".R"), folder, *terms, packages=["survival", "jsonlite"]) or {}


def rows_for(n_subjects: int) -> Iterator[Row]:
    n_markers, target = WORK.get(n_subjects, (1, None))
    subjects, assays = lm.datasets.simulate_tables(n_subjects, features=n_markers)
    markers = list(assays.columns[2:])
    terms = [*markers, *COVARIATES]
    right = " + ".join(terms)
    formula, table = f"Surv(start, stop, event) ~ {right}", lm.Cohort(subjects, assays).start_stop(markers)
    with tempfile.TemporaryDirectory() as folder:
        in_r = time_in_r(Path(folder), terms, subjects, assays, table)
    peers = {f"R {name}": in_r[name] for name in ("coxph", "agreg.fit") if name in in_r}
    if in_r:
        np.testing.assert_allclose(lm.cox(formula, table).coefficients["estimate"], in_r["estimate"], atol=1e-6)
    if has_module("survival"):
        import survival

        peers["survival (PyPI)"] = best_time(lambda: survival.coxph(formula, table), budget=4, warm=False)

    size = f"{len(terms)} terms, {n_subjects:,} subjects"
    ours = {
        "a cohort": best_time(lambda: lm.cox(right, lm.Cohort(subjects, assays)), repeats=20, budget=2),
        "a table": best_time(lambda: lm.cox(formula, table, id="id"), repeats=20, budget=2),
    }
    for data, seconds in ours.items():
        for peer, peer_seconds in (peers or {"": None}).items():
            # At 5,000 subjects the bare agreg.fit, which takes a matrix and checks nothing, is shown but is no target.
            aim = None if peer == "R agreg.fit" and n_subjects <= 5_000 else target
            yield Row(f"Cox from {data}, {size}", seconds, peer, peer_seconds, aim)
    seconds = best_time(lambda: lm.Cohort(subjects, assays).start_stop(markers[:1]))
    yield Row(f"Intervals, {n_subjects:,} subjects", seconds, "R tmerge", in_r.get("tmerge"), TMERGE_TARGET)


def diagnostics(n_subjects: int) -> Iterator[Row]:
    """Each on a fresh fit, so that it finds nothing cached, beside three times that fit."""
    cohort, formula = lm.simulate(n_subjects), "f0000 + age + sex + bmi"
    fitting = best_time(lambda: lm.cox(formula, cohort))
    kinds = ("martingale", "deviance", "score", "dfbeta", "schoenfeld", "scaled_schoenfeld")
    calls = {f"{kind} residuals": methodcaller("residuals", kind) for kind in kinds}
    calls |= {name: methodcaller(name) for name in ("ph_test", "concordance", "baseline_hazard", "contributions")}
    calls |= {"risk_set": methodcaller("risk_set", 5), "functional_form": methodcaller("functional_form", "f0000")}
    calls["survival_curve"] = methodcaller("survival_curve", cohort.subjects[:1].assign(f0000=0.0))
    for name, call in calls.items():
        seconds = min(best_time(partial(call, lm.cox(formula, cohort)), repeats=1, warm=False) for _ in range(3))
        yield Row(f"{name}, {n_subjects:,} subjects", seconds, "three fits", 3 * fitting, 1.0)


def main() -> None:
    sizes = [int(size) for size in sys.argv[1:]] or list(WORK)
    with threadpool_limits(1):
        print_table([row for size in sizes for row in rows_for(size)])
        print()
        print_table(diagnostics(max(sizes)))
    fit = f"lm.cox('feature + age + sex + bmi', lm.simulate({max(sizes)}, features=8))"
    print(f"\nPeak memory, 11 terms, {max(sizes):,} subjects: {peak_memory(f'import lagmark as lm; {fit}'):.2f} GB")


if __name__ == "__main__":
    main()
