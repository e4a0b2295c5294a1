"""The simulation study: bias, coverage, type I error and convergence under known truth, on all cores.

    python benchmarks/study.py [links] [default] [wrong] [studies] [lag] [null] [--only TEXT] [--replicates N]

Under a correct model a miss is run again with four times as many fresh replicates, and a second miss fails the run.
"""

import argparse
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from multiprocessing import get_context
from zlib import crc32

import numpy as np
from harness import ONE_THREAD

import lagmark as lm
from lagmark.numerics.cores import allocated_cores
from lagmark.numerics.distributions import Z_95, chi_square_p

ADJUSTERS = " + age + sex + bmi"
COVERAGE, LAG_COVERAGE, LEAST_CONVERGED, MOST_BIAS = (0.92, 0.98), (0.91, 0.99), 0.995, 0.2
TRUE_LAG = 1.5
DEFAULT, LINE = [], ["f0000 ~ time + (time | id)"]
SWINGS = {"serial_sd": 0.7, "slope_spread": 0}
MISBEHAVING = {
    "bent and confounded": {"bend": 0.8, "confounding": 1},
    "two modes and outliers": {"variant": 3, "outliers": 0.02},
    "swings": SWINGS,
    "all but the two modes": SWINGS | {"bend": 0.8, "confounding": 1, "outliers": 0.02},
}
DISTORTED = {"skewed": {"scale": "skewed"}, "floored": {"floored": 0.3}, "counts": {"scale": "counts"}}
SAMPLING = {
    "yearly": {},
    "age scale": {"time_scale": "age"},
    "few repeats, rare events": {"visit_spacing": 4, "attendance": 0.2, "event_rate": 0.08},
}
NULL_FEATURES = 50
LINKS = {
    "value, lag 1, carry": {"lag": 1},
    "value, lag 1, zero": {"lag": 1, "early": "zero"},
    "slope, lag 1, carry": {"link": "slope", "lag": 1, "alpha": 1.5, "trajectory": "quadratic"},
    "slope, lag 1, zero": {"link": "slope", "lag": 1, "alpha": 1.5, "trajectory": "quadratic", "early": "zero"},
    "area, window 2": {"link": "area", "window": 2, "alpha": 0.25},
    "average, window 2": {"link": "average", "window": 2},
    "weighted, window 3, carry": {"link": "weighted", "window": 3},
    "weighted, window 3, zero": {"link": "weighted", "window": 3, "early": "zero"},
}


@dataclass(frozen=True)
class Scenario:
    """`design` goes to `lm.simulate`. The true model is fitted, unless `formula` or `markers` says otherwise.

    `markers=DEFAULT` leaves the markers' models to lagmark, and `share` scales the number of replicates.
    """

    name: str
    subjects: int
    design: dict = field(default_factory=dict)
    formula: str | None = None
    markers: list[str] | None = None
    options: dict = field(default_factory=dict)
    correct: bool = True
    share: float = 1.0

    def simulate(self, replicate: int, **changes):
        seed = crc32(f"{self.name} {self.subjects} {replicate} {changes}".encode())
        return lm.simulate(self.subjects, seed=seed, **self.design | changes)

    def formula_for(self, cohort) -> str:
        # The true weight curve is a straight line.
        return self.formula or cohort.truth.formula.replace(
            "weighted(f0000, window=3", "weighted(f0000, df=2, window=3"
        )

    def joint(self, cohort):
        markers = cohort.truth.markers if self.markers is None else self.markers
        return converged(lm.joint, self.formula_for(cohort), cohort, markers=markers, n_jobs=1, **self.options)


def converged(estimator, *arguments, **options):
    """The fit, or None if it was refused or did not converge."""
    try:
        fit = estimator(*arguments, **options)
    except lm.LagmarkError:
        return None
    return fit if fit.converged else None


def associations(fit, truth) -> np.ndarray:
    """(associations, 3): the truth, the estimate and its standard error. A weight curve counts by its integral."""
    true = np.concatenate(truth.design.alphas)
    if fit is None:
        return np.column_stack([true, np.full((len(true), 2), np.nan)])
    places = fit.result.positions("marker")
    weights = np.full((1, 2), truth.design.window / 2) if truth.design.link == "weighted" else np.eye(len(places))
    variance = (weights @ fit.result.vcov[places][:, places] @ weights.T).diagonal()
    return np.column_stack([true, weights @ fit.result.estimate[places], np.sqrt(variance)])


def estimate_once(scenario: Scenario, replicate: int):
    cohort = scenario.simulate(replicate)
    fits = scenario.joint(cohort), converged(lm.cox, scenario.formula_for(cohort), cohort)
    return [associations(fit, cohort.truth) for fit in fits]


def null_once(scenario: Scenario, replicate: int) -> float:
    """The likelihood-ratio p-value when no marker acts."""
    none = {name: 0 * np.array(scenario.design.get(name, 0)) for name in ("alpha", "competing_alpha")}
    none = {name: value.tolist() for name, value in none.items() if name == "alpha" or name in scenario.design}
    fit = scenario.joint(scenario.simulate(replicate, **none))
    return np.nan if fit is None else chi_square_p(fit.result.tests[0].chisq, fit.result.tests[0].df)


def profile_once(scenario: Scenario, replicate: int):
    """For each grid: whether the intervals hold the truth, the best lag and the width."""
    cohort = scenario.simulate(replicate)
    fit, rows = scenario.joint(cohort), []
    for grid in list(GRIDS.values())[: 2 if scenario.markers is None else 1]:
        profile = fit.lag_profile(grid)
        (low, high), (least, most) = profile.interval, profile.association_interval
        rows.append(
            [
                low <= scenario.design["lag"] <= high,
                least <= 0.5 <= most,
                profile.p_value < 0.05,
                profile.best,
                high - low,
            ]
        )
    return rows


GRIDS = {"0 to 4 by 1": np.arange(5), "0 to 4 by 0.25": np.linspace(0, 4, 17)}


@dataclass(frozen=True)
class Runner:
    pool: Executor
    replicates: int
    first: int = 0

    def __call__(self, work: Callable, scenario: Scenario) -> np.ndarray:
        numbers = range(self.first, self.first + max(1, round(self.replicates * scenario.share)))
        return np.array(list(self.pool.map(partial(work, scenario), numbers, chunksize=max(1, len(numbers) // 50))))


def estimation_rows(scenario: Scenario, run: Runner) -> tuple[list[list[str]], bool]:
    true, estimate, error = np.moveaxis(run(estimate_once, scenario), -1, 0)  # (replicates, estimators, associations)
    p_values, fitted = run(null_once, scenario), np.isfinite(estimate)
    bias = np.nanmean(estimate - true, axis=0)
    in_errors = bias / np.nanstd(estimate, axis=0)
    coverage = (np.abs(estimate - true) <= Z_95 * error).sum(axis=0) / fitted.sum(axis=0)
    share = np.append(fitted[:, 0, 0], np.isfinite(p_values)).mean()
    rows = [
        [
            scenario.name + f", α{place + 1}" * (true.shape[2] > 1),
            f"{scenario.subjects:,}",
            f"{len(true):,}",
            f"{bias[0, place] / true[0, 0, place]:+.1%}",
            f"{in_errors[0, place]:+.2f}",
            f"{coverage[0, place]:.1%}",
            f"{np.sum(p_values < 0.05) / np.isfinite(p_values).sum():.1%}" * (place == 0),
            f"{share:.1%}" * (place == 0),
            f"{bias[1, place] / true[0, 0, place]:+.1%}",
            f"{coverage[1, place]:.1%}",
        ]
        for place in range(true.shape[2])
    ]
    met = share >= LEAST_CONVERGED and COVERAGE[0] <= coverage[0].min() and coverage[0].max() <= COVERAGE[1]
    unbiased = scenario.subjects < 1000 or np.abs(in_errors[0]).max() < MOST_BIAS
    return rows, bool(met and unbiased)


def lag_rows(scenario: Scenario, run: Runner) -> tuple[list[list[str]], bool]:
    found = run(profile_once, scenario)
    means = found.mean(axis=0)
    rows = [
        [scenario.name, grid, f"{len(found):,}", *(f"{x:.1%}" for x in row[:3]), *(f"{x:.2f}" for x in row[3:])]
        for grid, row in zip(GRIDS, means, strict=False)
    ]
    return rows, bool(LAG_COVERAGE[0] <= means[:, :2].min() and means[:, :2].max() <= LAG_COVERAGE[1])


def links() -> Iterator[Scenario]:
    for name, design in LINKS.items():
        noise = {} if design.get("link") == "slope" else {"noise_sd": 1.0}  # As large as the spread at baseline
        yield from (Scenario(name, subjects, design | noise) for subjects in (200, 2000))


def wrong() -> Iterator[Scenario]:
    case, straight = partial(Scenario, subjects=2000, correct=False), LINE
    yield case("lag 3 fitted as 0", design={"lag": 3}, formula="value(f0000)" + ADJUSTERS)
    yield case("lag 0 fitted as 3", design={"lag": 0}, formula="value(f0000, lag=3)" + ADJUSTERS)
    yield case("curve fitted as a line, value", design={"trajectory": "quadratic"}, markers=straight)
    yield case("curve fitted as a line, slope", design=LINKS["slope, lag 1, carry"], markers=straight)
    yield case("t noise on 3 df", design={"noise_df": 3})
    yield case("informative visits", design={"informative_visits": 1, "attendance": 0.5})


def studies() -> Iterator[Scenario]:
    case, from_zero = partial(Scenario, subjects=1000), {"origin": 0}
    yield case("three correlated markers", design={"alpha": [0.4, -0.3, 0.2], "correlation": 0.4})
    yield case("competing risks", design={"competing_alpha": -0.3})
    yield case("delayed entry", design={"max_entry": 4}, markers=DEFAULT, options=from_zero)
    yield case(
        "strong selection at entry",
        design={"max_entry": 8, "alpha": 1.0, "event_rate": 0.7},
        markers=DEFAULT,
        options=from_zero,
    )


def lag() -> Iterator[Scenario]:
    yield Scenario(f"true lag {TRUE_LAG}", 2000, {"lag": TRUE_LAG})
    yield Scenario("true lag 0", 2000, {"lag": 0}, correct=False)  # On the boundary, only the test has its level.
    swinging = partial(Scenario, subjects=2000, correct=False, share=0.08)
    yield swinging(f"swings, true lag {TRUE_LAG}, default", design=SWINGS | {"lag": TRUE_LAG}, markers=DEFAULT)
    yield swinging(f"swings, true lag {TRUE_LAG}, stated line", design=SWINGS | {"lag": TRUE_LAG}, markers=LINE)


def default() -> Iterator[Scenario]:
    yield from (Scenario("textbook", subjects, markers=DEFAULT) for subjects in (200, 2000))
    for name, design in MISBEHAVING.items():
        for scale in ("follow-up", "age"):
            case = partial(Scenario, markers=DEFAULT, correct=False, share=0.4)
            yield case(name + ", age scale" * (scale == "age"), 2000, design | {"lag": 0, "time_scale": scale})


def null() -> Iterator[Scenario]:
    for sampling, design in SAMPLING.items():
        for name, kind in ({"textbook": {}} | MISBEHAVING | DISTORTED).items():
            yield Scenario(f"{sampling}: {name}", 2000, design | kind, correct=False, share=0.02)


def scan_once(scenario: Scenario, replicate: int):
    """The p-values of null features under the default model, and under a straight line in follow-up time."""
    cohort = scenario.simulate(replicate, alpha=0, features=NULL_FEATURES)
    formula = cohort.truth.formula.replace("f0000", "feature")
    models = None, "feature ~ since_entry + (since_entry | id)"
    return [
        lm.scan(formula, cohort, "joint", markers=each, n_jobs=1, progress=False).table["p_value"] for each in models
    ]


def null_rows(scenario: Scenario, run: Runner) -> tuple[list[list[str]], bool]:
    default, line = (each[np.isfinite(each)] for each in np.moveaxis(run(scan_once, scenario), 1, 0))
    shares = [f"{np.mean(each < 0.05):.1%}" for each in (default, line)]
    return [[scenario.name, f"{len(default):,}", shares[0], f"{default.min():.0e}", shares[1]]], True


ESTIMATION = "Model|Subjects|Replicates|Bias|Bias / SE|Coverage|Type I|Converged|Cox bias|Cox coverage"
PARTS = {
    "links": (links, estimation_rows, ESTIMATION),
    "default": (default, estimation_rows, ESTIMATION),
    "null": (null, null_rows, "Cohorts of 2,000|Tests|p < 0.05|Least p|p < 0.05 under a stated line"),
    "wrong": (wrong, estimation_rows, ESTIMATION),
    "studies": (studies, estimation_rows, ESTIMATION),
    "lag": (lag, lag_rows, "Cohorts of 2,000|Grid|Replicates|Lag covered|α covered|Lag 0 rejected|Best lag|Width"),
}


def show(*rows: list[str]) -> None:
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)


def run_part(name: str, only: str, run: Runner) -> list[str]:
    """Print one table, and return the scenarios that missed twice."""
    scenarios, summarise, header = PARTS[name]
    show(header.split("|"), ["---"] * len(header.split("|")))
    faults = []
    for scenario in scenarios():
        if only in f"{scenario.name} {scenario.subjects};":
            rows, met = summarise(scenario, run)
            show(*rows)
            if scenario.correct and not met:
                rows, met = summarise(scenario, replace(run, replicates=4 * run.replicates, first=run.replicates))
                show(*rows)
                faults += [scenario.name] * (not met)
    print()
    return faults


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--only", default="", help="only the scenarios whose name holds this text")
    parser.add_argument("--replicates", type=int, default=500)
    asked = parser.parse_args()
    os.environ |= ONE_THREAD
    with ProcessPoolExecutor(allocated_cores(), get_context("spawn")) as workers:
        missed = [
            name for part in asked.parts for name in run_part(part, asked.only, Runner(workers, asked.replicates))
        ]
    sys.exit(f"Missed twice: {', '.join(missed)}" if missed else 0)
