"""Time the lasso path beside glmnet, and compare the two objectives: python benchmarks/lasso.py

Both run on one thread, over the penalties that glmnet chooses. lagmark's time includes building the intervals,
which glmnet is given.
"""

import tempfile
from pathlib import Path

import numpy as np
from harness import Row, best_time, peak_memory, print_table, run_r
from threadpoolctl import threadpool_limits

import lagmark as lm

FORMULA, TARGET = "feature + age + sex + bmi", 2.0


def objective(cohort: lm.Cohort, ties: str, penalty: float, beta: np.ndarray, scale: np.ndarray, n_rows: int) -> float:
    """The objective by way of the plain fit's likelihood, which shares no code with the path's solver."""
    loglik = lm.cox(FORMULA, cohort, ties=ties, init=beta, max_iter=0).loglik
    return -loglik / n_rows + penalty * np.abs(beta[: len(scale)]) @ scale


def compare(cohort: lm.Cohort, ties: str) -> Row:
    rows = cohort.start_stop()
    with tempfile.TemporaryDirectory() as folder:
        rows.to_csv(path := Path(folder, "rows.csv"), index=False)
        peer = run_r(Path(__file__).with_suffix(".R"), path, ties, packages=["glmnet", "jsonlite"])
    penalties = peer and peer["penalties"]
    seconds = best_time(lambda: lm.penalized_cox(FORMULA, cohort, ties=ties, penalties=penalties))
    ours = lm.penalized_cox(FORMULA, cohort, ties=ties, penalties=penalties).coefficient_path.to_numpy().T
    if peer:
        shape = rows[cohort.features].std(ddof=0).to_numpy(), len(rows)
        excess = [
            objective(cohort, ties, penalties[step], ours[step], *shape)
            - objective(cohort, ties, penalties[step], np.array(peer["beta"][step]), *shape)
            for step in range(0, len(ours), 6)
        ]
        print(f"{ties}: our objective less glmnet's is from {min(excess):.1e} to {max(excess):.1e}")
    work = f"Lasso path, {len(ours)} penalties, 5,000 x 200, {ties}"
    return Row(work, seconds, "R glmnet", peer and peer["seconds"], TARGET)


if __name__ == "__main__":
    with threadpool_limits(1):
        wide = lm.simulate(5_000, features=200)
        print_table([compare(wide, ties) for ties in ("efron", "breslow")])
    code = f"import lagmark as lm; lm.penalized_cox({FORMULA!r}, lm.simulate(500, features=5000), folds=3).cv"
    print(f"5,000 features x 500 subjects, cross-validated: {peak_memory(code):.2f} GB at the peak (limit 1)")
