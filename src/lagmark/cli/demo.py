"""`lagmark demo`."""

from pathlib import Path

import lagmark as lm
from lagmark.cli.command import command
from lagmark.cli.output import Run

_FOLDER = Path("lagmark-demo")
_LAGS = (0, 1)
_MODELS = {"cox": "Cox", "joint": "joint"}
_DATA = (
    "312 patients with primary biliary cirrhosis in a Mayo Clinic trial (Murtaugh et al. 1994), from the pbcseq data "
    "of R's survival package. The event is death, and time is in years."
)


@command(
    "demo",
    writes=("demo.csv", "report.html"),
    resumes=True,
    default_out=_FOLDER,
    examples="""
    lagmark demo
    lagmark demo --out somewhere""",
)
def demo(run: Run) -> None:
    """Fit both models to real data, at lags of 0 and 1 year.

    Writes demo.csv and the lagged joint model's report.html, by default in lagmark-demo.
    """
    import pandas as pd

    from lagmark.report.document import Section, Summary, Table
    from lagmark.report.numbers import ratio
    from lagmark.report.summary import ASSOCIATION, NOT_A_LEAD_TIME, sizes

    cohort = lm.datasets.pbcseq()
    fits = {
        (model, lag): getattr(lm, model)(f"value(log(bili), lag={lag}) + trt + age", cohort)
        for model in _MODELS
        for lag in _LAGS
    }
    tables = {key: fit.coefficients for key, fit in fits.items()}
    run.table("demo", pd.concat(tables, names=["model", "lag"]))
    run.file("report.html", fits["joint", 1].report)

    columns = [
        ["{} ({})".format(*ratio(*row)) for row in table[["hazard_ratio", "hr_low", "hr_high"]].to_numpy()]
        for table in tables.values()
    ]
    terms = ["log(bili), per 1", "trt", "age, per year"]
    header = ["", *(f"{_MODELS[model]}, lag {lag}" for model, lag in fits)]
    facts = {
        "Data": _DATA,
        "Used": sizes(fits["joint", 1].result),
        "Formula": "value(log(bili), lag=L) + trt + age",
        "Cox": "Bilirubin as last observed, on (start, stop] intervals, with Efron's ties.",
        "Joint": "Each patient's latent trajectory, free of measurement error: a spline mean, with a random intercept "
        "and slope. The baseline hazard is a spline too.",
        "Lag": f"The baseline value is carried until a full lag has passed. {NOT_A_LEAD_TIME}",
        "Reading": ASSOCIATION,
    }
    side_by_side = Table(header, list(zip(terms, *columns, strict=True)))
    run.show(Summary([Section("Bilirubin and death: hazard ratios (95% CI)", side_by_side), Section(facts=facts)]))
