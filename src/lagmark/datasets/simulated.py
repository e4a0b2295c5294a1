"""Simulated cohorts whose truth is known."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from lagmark.arrays import Floats, Ints
from lagmark.cohort import Cohort
from lagmark.datasets.simulate_design import (
    BEND_TIME,
    COVARIATE_CENTRES,
    COVARIATE_EFFECTS,
    HORIZON,
    LOG_RATE,
    TRAJECTORIES,
    WEIGHT_CURVES,
    Design,
)
from lagmark.datasets.simulate_events import Hazard
from lagmark.datasets.simulate_markers import Courses, reported
from lagmark.errors import LagmarkError, require_choice

CAUSES = {"event": 1, "competing": 2}
_PILOT_SUBJECTS = 20_000
_MOST_BATCHES = 200


@dataclass(frozen=True)
class Truth:
    """What generated a cohort. The baseline hazard is 1.3 t^0.3 exp(log_rate), at age 58, sex 0 and bmi 27.
    On the age scale it is exp(log_rate) at age 58, and age's effect is part of it.
    """

    design: Design
    log_rate: float
    _courses: Sequence[Courses]

    @property
    def trajectories(self) -> Floats:
        """(markers with an alpha, subjects, powers of time): each subject's polynomial, without a bend or swings."""
        return _polynomials(self._courses)

    def latent(self, time: Floats) -> Floats:
        """The true values (markers with an alpha, subjects, times), at times since the start of follow-up."""
        subject = np.arange(len(self._courses[0].polynomial))[:, None]
        return np.array([each.at(subject, np.atleast_1d(np.asarray(time, dtype=float))) for each in self._courses])

    @property
    def formula(self) -> str:
        """The hazard formula of the true model."""
        return " + ".join(self.coefficients.index)

    @property
    def markers(self) -> list[str]:
        """The marker formulas of the true model, on the latent scale. They cannot express swings or a variant."""
        design, clock = self.design, "since_entry" if self.design.on_age_scale else "time"
        shape = clock if design.trajectory == "linear" else f"{clock} + I({clock}^2)"
        mean = shape + f" + exp(-{clock} / {BEND_TIME})" * bool(design.bend)
        mean += f" + age + sex + bmi + age:{clock}" * bool(design.confounding)
        return [f"{name} ~ {mean} + ({shape} | id)" for name in feature_names(design.n_markers)]

    @property
    def coefficients(self) -> pd.Series:
        """The true log hazard ratio of each term of `formula`, for the first cause."""
        design = self.design
        terms = map(self._term, feature_names(design.n_markers), design.lags)
        effects = pd.Series(dict(zip(terms, design.alphas[0], strict=True)) | COVARIATE_EFFECTS).rename_axis("term")
        return effects.drop("age") if design.on_age_scale else effects

    def weight_curve(self, delay: Floats) -> Floats:
        """The true w(u) of f0000 under the weighted link, for delays within the window."""
        design = self.design
        if design.link != "weighted" or design.window is None:
            raise LagmarkError("Only a cohort simulated with link='weighted' has a weight curve.")
        shape = np.polynomial.Polynomial(WEIGHT_CURVES[design.weights or "recent"])
        return design.alphas[0][0] * shape(np.asarray(delay) / design.window) / design.window

    def _term(self, name: str, lag: float) -> str:
        design = self.design
        options = [f"window={design.window:.12g}"] if design.window else []
        options += [f"lag={lag:.12g}"] if lag else []
        options += ["early='zero'"] if design.early == "zero" else []
        return f"{design.link}({', '.join([name, *options])})"


class SimulatedCohort(Cohort):
    """A cohort that knows its `truth`."""

    truth: Truth


def simulate(subjects: int = 1000, features: int | None = None, seed: int = 1, **options: Any) -> SimulatedCohort:
    """A cohort from a joint model, with the model in its `truth`. The options are those of `Design`.

    By default f0000 is a straight line for each subject, measured about yearly with error, and its true value a year
    earlier has a log hazard ratio of 0.5. Age, sex and bmi act too. Further features are unrelated to the event.
    """
    subject_table, assays, truth = generate(_design(subjects=subjects, features=features, seed=seed, **options))
    entry = "entry" if "entry" in subject_table else None
    causes = CAUSES if len(truth.design.alphas) > 1 else None
    cohort = SimulatedCohort(subject_table, assays, entry=entry, event_values=causes, time_unit="years")
    cohort.truth = truth
    return cohort


def simulate_tables(
    subjects: int = 1000, features: int | None = None, seed: int = 1, **options: Any
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The subject table and the assay table of `simulate` with the same arguments."""
    return generate(_design(subjects=subjects, features=features, seed=seed, **options))[:2]


def generate(design: Design) -> tuple[pd.DataFrame, pd.DataFrame, Truth]:
    """The subject table, the assay table and the truth."""
    rng = np.random.default_rng(design.seed)
    log_rate = _log_rate(design)
    people, courses = _survivors(design, rng, log_rate)
    who, time = _visits(design, rng, people, courses[0])
    assays = _assays(design, rng, people, who, time, courses)
    people["exit"] = (np.ceil(people["exit"] / design.exit_step) * design.exit_step).round(10)
    people.insert(0, "id", np.arange(design.subjects))
    if design.on_age_scale:
        people["entry"], people["exit"] = people["age"], (people["age"] + people["exit"]).round(10)
        assays["time"] = (people["age"].to_numpy()[who] + time).round(10)
    elif not design.max_entry:
        people = people.drop(columns="entry")
    return people, assays, Truth(design, log_rate, courses)


def feature_names(count: int) -> list[str]:
    return [f"f{index:04d}" for index in range(count)]


def _design(**options: Any) -> Design:
    for name in options:
        require_choice("option", name, (field.name for field in fields(Design)))
    return Design(**options)


def _survivors(design: Design, rng: np.random.Generator, log_rate: float) -> tuple[pd.DataFrame, list[Courses]]:
    """Recruit from the population until enough people have lived to their entry."""
    tables, curves = [], []
    for _ in range(_MOST_BATCHES):
        people, courses = _population(design, rng, design.subjects)
        for cause, alpha in enumerate(design.alphas, start=1):
            hazard = Hazard.of(design, log_rate + _covariate_effect(people), alpha, _polynomials(courses), courses)
            time = hazard.invert(rng.exponential(size=len(people)))
            people["event"] = np.where(time <= people["exit"], cause, people["event"])
            people["exit"] = np.minimum(time, people["exit"])
        alive = (people["exit"] > people["entry"]).to_numpy()
        tables.append(people[alive])
        curves.append([each.take(alive) for each in courses])
        if sum(map(len, tables)) >= design.subjects:
            people = pd.concat(tables, ignore_index=True).head(design.subjects).copy()
            return people, [_joined(batches).take(slice(design.subjects)) for batches in zip(*curves, strict=True)]
    raise LagmarkError("Almost nobody survives to entry. Lower max_entry=, event_rate= or alpha=.")


def _population(design: Design, rng: np.random.Generator, size: int) -> tuple[pd.DataFrame, list[Courses]]:
    """People as they would be with no event, and their trajectories."""
    entry = rng.uniform(0, design.max_entry, size).round(4)
    columns = {
        "entry": entry,
        "exit": np.minimum(entry + rng.uniform(2, 20, size), HORIZON),
        "event": np.zeros(size, dtype=np.int64),
        "age": rng.normal(COVARIATE_CENTRES["age"], 8, size).round(1),
        "sex": rng.integers(0, 2, size),
        "bmi": rng.normal(COVARIATE_CENTRES["bmi"], 4, size).round(1),
    }
    shared, *own = rng.standard_normal((1 + design.n_markers, size, len(TRAJECTORIES[design.trajectory][0])))
    normals = np.sqrt(design.correlation) * shared + np.sqrt(1 - design.correlation) * np.array(own)
    people = pd.DataFrame(columns)
    return people, [Courses.drawn(design, rng, people, each) for each in normals]


def _joined(batches: Sequence[Courses]) -> Courses:
    polynomial, swings = (
        np.concatenate([getattr(each, part) for each in batches]) for part in ("polynomial", "swings")
    )
    return Courses(polynomial, batches[0].bend, swings)


def _polynomials(courses: Sequence[Courses]) -> Floats:
    return np.array([each.polynomial for each in courses])


def _covariate_effect(people: pd.DataFrame) -> Floats:
    terms = [effect * (people[name] - COVARIATE_CENTRES[name]) for name, effect in COVARIATE_EFFECTS.items()]
    return np.sum(terms, axis=0)


def _log_rate(design: Design) -> float:
    """Bisect for the event rate on a pilot with its own seed, so that replicates share one baseline hazard."""
    if design.event_rate is None:
        return LOG_RATE
    people, courses = _population(replace(design, max_entry=0.0), np.random.default_rng(0), _PILOT_SUBJECTS)
    hazard = Hazard.of(design, _covariate_effect(people), design.alphas[0], _polynomials(courses), courses)
    exposure = hazard.cumulative(people["exit"].to_numpy())
    low, high = -100.0, 100.0
    while high - low > 1e-9:
        middle = (low + high) / 2
        too_few = -np.expm1(-np.exp(middle) * exposure).mean() < design.event_rate
        low, high = (middle, high) if too_few else (low, middle)
    return low


def _visits(design: Design, rng: np.random.Generator, people: pd.DataFrame, first: Courses) -> tuple[Ints, Floats]:
    """Each sample's subject and time. `first` holds the courses of f0000."""
    planned = np.arange(design.n_visits) + rng.uniform(-0.25, 0.25, (design.subjects, design.n_visits))
    planned[:, 0] = 0.0
    times = (people["entry"].to_numpy()[:, None] + design.visit_spacing * planned).round(4)
    chance: Any = design.attendance
    if design.informative_visits:
        deviation = replace(first, polynomial=first.polynomial - TRAJECTORIES[design.trajectory][0], bend=0.0)
        excess = deviation.at(np.arange(design.subjects)[:, None], np.minimum(times, HORIZON))
        chance = special.expit(special.logit(chance) + design.informative_visits * excess)
    attended = (times < people["exit"].to_numpy()[:, None]) & (rng.random(times.shape) < chance)
    attended[:, 0] = True
    return np.nonzero(attended)[0], times[attended]


def _assays(
    design: Design, rng: np.random.Generator, people: pd.DataFrame, who: Ints, time: Floats, courses: Sequence[Courses]
) -> pd.DataFrame:
    values = np.empty((design.n_features, len(who)))
    for index, row in enumerate(values):
        if index < design.n_markers:
            own = courses[index]
        else:
            own = Courses.drawn(design, rng, people, rng.standard_normal(courses[0].polynomial.shape))
        row[:] = reported(design, rng, own.at(who, time))
        if design.missing:
            row[rng.random(len(who)) < design.missing] = np.nan
    assays = pd.DataFrame(values.round(4, out=values).T, columns=feature_names(design.n_features), copy=False)
    assays.insert(0, "time", time)
    assays.insert(0, "id", who)
    return assays
