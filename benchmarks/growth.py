"""Time each public feature on varied data, and again at ten times the size: python benchmarks/growth.py --help

A cell holds the time at the larger size and, in brackets, how many times the smaller size's that is: 10 is linear.
Simulated cohorts are drawn afresh at each size; the real ones are repeated, with their exits moved a little.
"""

import argparse
import functools
from collections.abc import Callable

from growth_data import WORKLOADS, Case
from harness import best_time, duration
from threadpoolctl import threadpool_limits

import lagmark as lm

PANEL = "value(feature, lag=1) + age + sex + strata(site)"
LONGEST = 5.0  # Seconds at the smaller size beyond which the larger is not tried.
Work = Callable[[], object]


def model(term: str = "value(m0, lag=1)") -> str:
    return f"{term} + age + sex + strata(site)"


def fitting(term: str = "value(m0, lag=1)", **options: object) -> Callable[[Case], Work]:
    return lambda case: lambda: lm.cox(model(term), case.cohort, **options)


def asking(question: Callable[..., object], estimator: Callable[..., object] = lm.cox) -> Callable[[Case], Work]:
    """Time a question to a fit that is already made."""

    def prepare(case: Case) -> Work:
        fit = estimator(model() if estimator is lm.cox else "value(m0, lag=1) + age + sex", case.cohort)
        return lambda: question(fit, case)

    return prepare


def scanning(formula: str = PANEL, **options: object) -> Callable[[Case], Work]:
    return lambda case: lambda: lm.scan(formula, case.cohort, n_jobs=1, progress=False, **options)


def on_rows(work: Callable[..., object]) -> Callable[[Case], Work]:
    return lambda case: functools.partial(work, case.cohort.start_stop(["m0"]), case)


def profile(fit, case):
    return fit.lag_profile([0, 0.5, 1, 1.5, 2])


def predict(fit, case):
    return fit.predict(case.cohort, landmark=2, within=[1, 3])


def accuracy(fit, case):
    return fit.accuracy(case.cohort, landmark=2, within=3)


FEATURES: dict[str, Callable[[Case], Work]] = {
    "Cohort": lambda case: lambda: lm.Cohort(case.subjects, case.assays, duplicates="mean"),
    "start_stop": lambda case: lambda: case.cohort.start_stop(["m0", "m1"], lag=1),
    "audit": lambda case: case.cohort.audit,
    "audit of rows": on_rows(lambda rows, case: lm.audit(rows, case.assays)),
    "cox": fitting(),
    "cox of rows": on_rows(lambda rows, _: lm.cox(f"Surv(start, stop, event) ~ {model('m0')}", rows, id="id")),
    "cox robust": fitting(cluster="id"),
    "cox zero rule": fitting("value(m0, lag=1, early='zero')"),
    "cox slope": fitting("m0 + slope(m0)"),
    "cox change": fitting("baseline(m0) + change(m0)"),
    "cox expiry": fitting("value(m0, expires=1.5)"),
    "cox spline": fitting("ns(m0, 4)"),
    "cox periods": fitting("m0:cut(time, [2, 5])"),
    "cox log(time)": fitting("m0 + m0:log(time)"),
    "cox area": fitting("area(m0)"),
    "cox average": fitting("average(m0, window=2)"),
    "cox weighted": fitting("weighted(m0, window=3)"),
    "risk_set": asking(lambda fit, _: fit.risk_set(3)),
    "contributions": asking(lambda fit, _: fit.contributions()),
    "martingale": asking(lambda fit, _: fit.residuals("martingale")),
    "deviance": asking(lambda fit, _: fit.residuals("deviance", by="row")),
    "dfbeta": asking(lambda fit, _: fit.residuals("dfbeta")),
    "schoenfeld": asking(lambda fit, _: fit.residuals("scaled_schoenfeld")),
    "ph_test": asking(lambda fit, _: fit.ph_test()),
    "concordance": asking(lambda fit, _: fit.concordance()),
    "baseline_hazard": asking(lambda fit, _: fit.baseline_hazard(centered=True)),
    "functional_form": asking(lambda fit, _: fit.functional_form("age")),
    "survival_curve": asking(lambda fit, case: fit.survival_curve(case.subjects[:5].assign(m0=0.0))),
    "scan": scanning(),
    "scan 3 lags": scanning("feature + age + sex + strata(site)", lags=[0, 1, 2]),
    "scan slope": scanning("slope(feature) + age + sex"),
    "scan robust": scanning(cluster="id"),
    "penalized_cox": lambda case: lambda: lm.penalized_cox(PANEL, case.cohort),
    "penalized cv": lambda case: lambda: lm.penalized_cox(PANEL, case.cohort, folds=5).cv,
    "cox lag_profile": asking(profile),
    "cox predict": asking(predict),
    "cox accuracy": asking(accuracy),
    "joint": lambda case: lambda: lm.joint("value(m0, lag=1) + age + sex", case.cohort),
    "joint scan": scanning("value(feature, lag=1) + age + sex", model="joint", features=["m0", "m1", "m2", "m3"]),
    "joint lag_profile": asking(profile, lm.joint),
    "joint predict": asking(predict, lm.joint),
    "joint accuracy": asking(accuracy, lm.joint),
}


def cell(prepare: Callable[[Case], Work], small: Case, large: Case) -> tuple[str, float]:
    """The text of one cell, and its growth."""
    try:
        before = best_time(prepare(small), repeats=3, budget=0.3)
        if before > LONGEST:
            return f"{duration(before)} at the smaller", float("inf")
        after = best_time(prepare(large), repeats=3, budget=1.0, warm=False)
    except lm.LagmarkError as error:
        return f"refused: {str(error)[:40]}", 0.0
    return f"{duration(after)} ({after / before:.0f})", after / before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--subjects", type=int, default=2_000, help="the smaller size of the simulated cohorts")
    parser.add_argument("--features", nargs="+", default=list(FEATURES), choices=FEATURES, metavar="FEATURE")
    parser.add_argument("--workloads", nargs="+", default=list(WORKLOADS), choices=WORKLOADS)
    asked = parser.parse_args()
    cases = {name: [WORKLOADS[name](asked.subjects, times) for times in (1, 10)] for name in asked.workloads}
    cases = {name: pair for name, pair in cases.items() if all(pair)}
    sizes = [f"{name}, {large.cohort.n_subjects:,}" for name, (_, large) in cases.items()]
    print(f"| Feature | {' | '.join(sizes)} |\n{'|---' * (len(cases) + 1)}|")
    growth = {}
    for feature in asked.features:
        cells = {name: cell(FEATURES[feature], *pair) for name, pair in cases.items()}
        print(f"| {feature} | {' | '.join(text for text, _ in cells.values())} |", flush=True)
        growth |= {f"{feature} on {name}": ratio for name, (_, ratio) in cells.items()}
    worst = sorted(growth, key=growth.get, reverse=True)[:8]
    print("\nFastest growth: " + "; ".join(f"{name} ({growth[name]:.0f})" for name in worst))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
