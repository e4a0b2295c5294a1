"""Times joint models beside JM and JMbayes2, from tables in memory to estimates with standard errors.

python benchmarks/joint.py [single] [large] [markers] [profile]
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import Row, best_time, peak_memory, print_table, run_r

import lagmark as lm

SCRIPT = Path(__file__).with_suffix(".R")
SIMULATED = "value(f0000, lag=1) + age + sex + bmi"
THREE = "value(log(bili)) + value(albumin) + value(log(protime)) + trt + age"


def pbcseq_tables():
    cohort = lm.datasets.pbcseq()
    assays = {name: cohort.assay_column(name).to_numpy() for name in cohort.features}
    samples = cohort.subjects[["id"]].iloc[cohort.samples.subject].reset_index(drop=True)
    return cohort.subjects, samples.assign(time=cohort.samples.time, **assays)


def line(*markers):
    return [f"{marker} ~ time + (time | id)" for marker in markers]


def fit(formula, tables, n_jobs=1, **options):
    found = lm.joint(formula, lm.Cohort(*tables), n_jobs=n_jobs, **options)
    assert found.converged
    return found


def peer(package, tables, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        for name, table in zip(("subjects", "assays"), tables, strict=True):
            table.to_csv(Path(folder) / f"{name}.csv", index=False)
        return run_r(SCRIPT, folder, package, *arguments, packages=[package]) or {}


def single():
    for name, tables, marker, covariates, target in (
        ("pbcseq", pbcseq_tables(), "log(bili)", "trt + age", 150),
        ("5,000 subjects", lm.datasets.simulate_tables(5000), "f0000", "age + sex + bmi", 1200),
    ):
        formula, theirs = f"value({marker}, lag=1) + {covariates}", peer("JM", tables, marker, covariates)
        print(f"{name}: α {fit(formula, tables).coefficients['estimate'].iloc[0]:.3f}, JM {theirs.get('alpha')}")
        for mean, markers in (("the default mean", None), ("JM's line", line(marker))):
            seconds = best_time(partial(fit, formula, tables, markers=markers), repeats=40)
            yield Row(f"Joint, lag 1, {name}, {mean}", seconds, "JM", theirs.get("seconds"), target)


def large():
    small, tables = lm.datasets.simulate_tables(5000), lm.datasets.simulate_tables(200_000)
    allowed = 50 * best_time(lambda: fit(SIMULATED, small, markers=line("f0000")), repeats=20)
    straight = best_time(lambda: fit(SIMULATED, tables, markers=line("f0000")))
    yield Row("Joint, 200,000 subjects, a line", straight, "50 × ours at 5,000", allowed, 1)
    yield Row("The default mean, which has more knots at this size", best_time(lambda: fit(SIMULATED, tables)))
    yield Row("The same on every core", best_time(lambda: fit(SIMULATED, tables, n_jobs=-1)))
    memory = peak_memory(f"import lagmark as lm; lm.joint({SIMULATED!r}, lm.simulate(200_000))")
    print(f"Peak memory at 200,000 subjects: {memory:.2f} GB")


def markers():
    tables = pbcseq_tables()
    theirs = peer("JMbayes2", tables)
    straight = partial(fit, THREE, tables, markers=line("log(bili)", "albumin", "log(protime)"))
    print(f"Three markers: α {straight().coefficients['estimate'].round(2).tolist()[:3]}, JMbayes2 {theirs}")
    yield Row("3 markers, pbcseq, lines", best_time(straight), "JMbayes2", theirs.get("seconds"), 50)
    yield Row("The same, default means", best_time(lambda: fit(THREE, tables)), "JMbayes2", theirs.get("seconds"), 50)
    for count, correlation, name in ((20, 0.0, "20 independent markers"), (8, 0.3, "8 markers, full covariance")):
        tables = lm.datasets.simulate_tables(2000, features=count, alpha=[0.3, -0.2, 0.2], correlation=correlation)
        seconds = best_time(lambda: fit("value(feature, lag=1) + age + sex + bmi", tables, -1))  # noqa: B023
        yield Row(f"{name}, 2,000 subjects", seconds, "JMbayes2, the 3 above", theirs.get("seconds"), 1)


def profile():
    cohort = lm.simulate(2000, lag=1.5)
    allowed, fitted = (
        12 * best_time(lambda: lm.joint(SIMULATED, cohort, n_jobs=1)),
        lm.joint(SIMULATED, cohort, n_jobs=1),
    )
    seconds = best_time(lambda: fitted.lag_profile([step / 4 for step in range(17)]))
    yield Row("Lag profile, 17 points, 2,000 subjects", seconds, "12 of our fits", allowed, 1)


if __name__ == "__main__":
    parts = {"single": single, "large": large, "markers": markers, "profile": profile}
    print_table([row for name in sys.argv[1:] or parts for row in parts[name]()])
