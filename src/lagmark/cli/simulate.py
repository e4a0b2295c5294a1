"""`lagmark simulate`."""

from lagmark.cli.command import command
from lagmark.cli.output import Run
from lagmark.cli.parameters import Settings, bundle, choice, option
from lagmark.errors import LagmarkError

_design_options = bundle(
    "design",
    "Design (time is in years)",
    option("--subjects", type=int, metavar="N", help="The number of subjects. [1000]"),
    option("--features", type=int, metavar="N", help="The number of features. [one for each --alpha]"),
    option("--seed", type=int, metavar="N", help="The same seed gives the same cohort. [1]"),
    option("--alpha", type=float, listed=True, metavar="X,...", help="The first features' log hazard ratios. [0.5]"),
    option("--lag", type=float, listed=True, metavar="X,...", help="The true lag. [1 for the value link, else 0]"),
    option("--link", type=choice("value", "slope", "area", "average", "weighted"), help="The true link. [value]"),
    option("--window", type=float, help="The window of an area, average or weighted link."),
    option("--weights", type=choice("recent", "flat", "humped"), help="A weighted link's curve. [recent]"),
    option("--early", type=choice("carry", "zero"), help="The early rule. [carry]"),
    option("--correlation", type=float, help="The correlation between the markers' trajectories. [0]"),
    option("--competing-alpha", type=float, listed=True, metavar="X,...", help="Add a second cause, coded 2."),
    option("--max-entry", type=float, help="Delay entry by up to this long, and keep only the survivors."),
    option("--trajectory", type=choice("linear", "quadratic"), help="The shape of the trajectories. [linear]"),
    option("--visit-spacing", type=float, help="The planned time between visits. [1]"),
    option("--max-visits", type=int, metavar="N", help="The most visits for a subject."),
    option("--attendance", type=float, help="The chance of attending each visit after the first. [0.8]"),
    option("--informative-visits", type=float, help="The log odds ratio of attending, per 1 of the marker. [0]"),
    option("--noise-sd", type=float, help="The standard deviation of the measurement error. [0.5]"),
    option("--noise-df", type=float, help="Draw that error from a t distribution with these degrees of freedom."),
    option("--missing", type=float, help="The share of assay cells that are missing. [0]"),
    option("--event-rate", type=float, help="The expected share with the event. [about 0.38]"),
    option("--exit-step", type=float, help="Round exit times up to a multiple of this, to make ties. [0.0001]"),
    option("--time-scale", type=choice("follow-up", "age"), help="With age, everyone enters at their age. [follow-up]"),
    option("--confounding", type=float, help="How much the markers depend on age, sex and bmi; 1 is strongly. [0]"),
    option("--bend", type=float, help="The mean starts this much higher, and settles within two years. [0]"),
    option("--slope-spread", type=float, help="Multiply the standard deviation of the slopes by this. [1]"),
    option("--serial-sd", type=float, help="The standard deviation of each subject's swings. [0]"),
    option("--serial-time", type=float, help="The time over which the swings' correlation falls to 1/e. [2]"),
    option("--variant", type=float, help="Raise the level by this in 30% of subjects. [0]"),
    option("--outliers", type=float, help="The share of results that are wild. [0]"),
    option("--scale", type=choice("latent", "skewed", "counts"), help="The scale of the results. [latent]"),
    option("--floored", type=float, help="The share of results raised to a detection limit. [0]"),
)


@command(
    "simulate",
    writes=("subjects.csv", "assays.csv", "truth.csv"),
    record="simulation.toml",
    examples="""
    lagmark simulate --subjects 2000 --features 100 --lag 1.5 --out study
    lagmark simulate --alpha 0.5,-0.3 --correlation 0.4 --competing-alpha 0,0.2 --out study""",
)
@_design_options
def simulate(run: Run, design: Settings) -> None:
    """Make a cohort whose truth is known.

    Writes subjects.csv, assays.csv and truth.csv, the true log hazard ratios.
    """
    from lagmark.datasets.simulate_design import Design
    from lagmark.datasets.simulated import generate
    from lagmark.report.document import Section, Summary, Table
    from lagmark.report.numbers import counted

    if run.folder is None:
        raise LagmarkError("simulate needs --out DIR, the folder for the cohort's files.")
    single = {name: value[0] for name, value in design.items() if isinstance(value, tuple) and len(value) == 1}
    subjects, assays, truth = generate(Design(**design | single))
    sizes = {"subjects": len(subjects), "events": int((subjects["event"] == 1).sum()), "samples": len(assays)}
    coefficients = truth.coefficients.to_frame("log_hazard_ratio")
    run.table("subjects", subjects, in_json=False)
    run.table("assays", assays, in_json=False)
    run.table("truth", coefficients)
    run.facts(formula=truth.formula, markers=truth.markers, **{f"n_{what}": size for what, size in sizes.items()})
    facts = {"Data": ", ".join(counted(size, what) for what, size in sizes.items()), "Formula": truth.formula}
    run.show(Summary([Section("Simulated cohort", facts=facts), Section("Truth", Table.of(coefficients))]))
