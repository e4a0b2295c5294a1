"""Simulated markers: their latent courses, and what a laboratory reports of them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats, Ints
from lagmark.datasets.simulate_design import BEND_TIME, COVARIATE_CENTRES, HORIZON, TRAJECTORIES, Design

SWING_STEP = 0.1
# For confounding=1: each covariate's effect on the level, and age's on the slope.
_ON_LEVEL, _AGE_ON_SLOPE = {"age": 0.05, "sex": 0.5, "bmi": 0.05}, 0.008
_CARRIERS = 0.3
_WILD_SD = 6.0  # times the noise's


@dataclass(frozen=True)
class Courses:
    """One marker's latent courses: a polynomial for each subject, a bend that all share, and each one's swings.

    `swings` (subjects, steps) are joined by straight lines, and have no steps if the design has none.
    """

    polynomial: Floats
    bend: float
    swings: Floats

    @classmethod
    def drawn(cls, design: Design, rng: np.random.Generator, people: pd.DataFrame, normals: Floats) -> "Courses":
        mean, covariance = TRAJECTORIES[design.trajectory]
        polynomial = np.array(mean) + normals @ np.linalg.cholesky(covariance).T * _spreads(design, len(mean))
        if design.confounding:
            centred = {name: people[name].to_numpy() - centre for name, centre in COVARIATE_CENTRES.items()}
            polynomial[:, 0] += design.confounding * sum(effect * centred[name] for name, effect in _ON_LEVEL.items())
            polynomial[:, 1] += design.confounding * _AGE_ON_SLOPE * centred["age"]
        if design.variant:
            polynomial[:, 0] += design.variant * (rng.random(len(people)) < _CARRIERS)
        return cls(polynomial, design.bend, _swings(design, rng, len(people)))

    def take(self, chosen: Ints | Flags | slice) -> "Courses":
        return Courses(self.polynomial[chosen], self.bend, self.swings[chosen])

    def at(self, subject: Ints, time: Floats) -> Floats:
        """`subject` and `time` broadcast together."""
        powers = sum(coefficient[subject] * time**power for power, coefficient in enumerate(self.polynomial.T))
        return np.asarray(powers + self.departure(subject, time))

    def departure(self, subject: Ints, time: Floats) -> Floats | float:
        """From the polynomial."""
        total = self.bend * np.exp(-time / BEND_TIME) if self.bend else 0.0
        if self.swings.shape[1]:
            step = np.minimum((time / SWING_STEP).astype(np.int64), self.swings.shape[1] - 2)
            left, right = self.swings[subject, step], self.swings[subject, step + 1]
            total = total + left + (right - left) * (time / SWING_STEP - step)
        return total


def _spreads(design: Design, powers: int) -> Floats:
    return np.where(np.arange(powers) > 0, design.slope_spread, 1.0)


def _swings(design: Design, rng: np.random.Generator, size: int) -> Floats:
    """A stationary autoregression."""
    if not design.serial_sd:
        return np.zeros((size, 0))
    kept = np.exp(-SWING_STEP / design.serial_time)
    shocks = design.serial_sd * rng.standard_normal((size, round(HORIZON / SWING_STEP) + 1))
    shocks[:, 1:] *= np.sqrt(1 - kept**2)
    for step in range(1, shocks.shape[1]):
        shocks[:, step] += kept * shocks[:, step - 1]
    return shocks


def reported(design: Design, rng: np.random.Generator, latent: Floats) -> Floats:
    """Results with their noise, on the design's scale."""
    size = len(latent)
    if design.noise_df is None:
        noise = rng.normal(0, design.noise_sd, size)
    else:
        noise = design.noise_sd * np.sqrt(1 - 2 / design.noise_df) * rng.standard_t(design.noise_df, size)
    if design.outliers:
        noise += rng.normal(0, _WILD_SD * design.noise_sd, size) * (rng.random(size) < design.outliers)
    results = latent + noise
    if design.scale == "skewed":
        results = np.exp(results / 2)
    elif design.scale == "counts":
        results = np.log1p(rng.poisson(np.exp(np.minimum(results - 0.5, 20.0))))
    return np.maximum(results, np.quantile(results, design.floored)) if design.floored else results
