"""Times dynamic prediction with 95% intervals beside JM's survfitJM, and at 100,000 subjects.

python benchmarks/predict.py [peer] [large] [competing]
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import Row, best_time, peak_memory, print_table, run_r

import lagmark as lm

SCRIPT = Path(__file__).with_suffix(".R")
DATA = Path(lm.__file__).parent / "datasets" / "data"
SIMULATED = "value(f0000, lag=1) + age + sex + bmi"
LARGE = 100_000


def peer():
    cohort = lm.datasets.pbcseq()
    with tempfile.TemporaryDirectory() as folder:
        for name in ("subjects", "assays"):
            lm.read(DATA / f"pbcseq_{name}.csv").to_csv(Path(folder) / f"{name}.csv", index=False)
        theirs = run_r(SCRIPT, folder, packages=["JM"]) or {}
    fit, at_risk = lm.joint("value(log(bili), lag=1) + trt + age", cohort), cohort.take(cohort.exit > 3)
    for key, subjects, target in (("all", at_risk, 100), ("one", at_risk.take(np.arange(1)), None)):
        seconds = best_time(partial(fit.predict, subjects, 3, [1, 3]), repeats=20)
        yield Row(f"Predict, pbcseq, n = {subjects.n_subjects}", seconds, "survfitJM", theirs.get(key), target)


def large(competing=None):
    for model in ("joint", "cox"):
        name = f"{model}{', two causes' * bool(competing)}, {LARGE:,} subjects"
        fit = getattr(lm, model)(SIMULATED, lm.simulate(2000, competing_alpha=competing))
        new = lm.simulate(LARGE, competing_alpha=competing, seed=2)
        yield Row(f"Predict, {name}", best_time(partial(fit.predict, new, 3, [1, 3]), warm=False))
        with tempfile.TemporaryDirectory() as folder:
            saved = str(fit.save(Path(folder) / "model.lagmark"))
            memory = peak_memory(f"import lagmark as lm; lm.load({saved!r}).predict(lm.simulate({LARGE}), 3, [1, 3])")
        print(f"Peak memory, {name}: {memory:.2f} GB")


if __name__ == "__main__":
    parts = {"peer": peer, "large": large, "competing": partial(large, 0.2)}
    print_table([row for name in sys.argv[1:] or parts for row in parts[name]()])
