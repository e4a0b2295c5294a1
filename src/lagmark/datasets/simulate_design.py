"""The options of a simulated cohort, and the constants that all of them share."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from lagmark.arrays import Floats
from lagmark.errors import LagmarkError, require_choice
from lagmark.formula.links import EARLY_RULES

HORIZON = 10.0
WEIBULL_SHAPE, LOG_RATE = 1.3, -4.0
COVARIATE_EFFECTS = {"age": 0.04, "sex": 0.3, "bmi": 0.02}
COVARIATE_CENTRES = {"age": 58.0, "sex": 0.0, "bmi": 27.0}
BEND_TIME = 0.7
SCALES = ("latent", "skewed", "counts")
TIME_SCALES = ("follow-up", "age")
LINKS = ("value", "slope", "area", "average", "weighted")
TRAJECTORIES = {
    "linear": ([0.0, 0.1], [[1.0, 0.05], [0.05, 0.09]]),
    "quadratic": ([0.0, 0.4, -0.04], [[1.0, 0.05, 0.0], [0.05, 0.09, -0.003], [0.0, -0.003, 0.001]]),
}
# Polynomials in x = delay / window, each with integral 1 over [0, 1].
WEIGHT_CURVES = {"recent": (2.0, -2.0), "flat": (1.0,), "humped": (0.0, 6.0, -6.0)}
MOST_CELLS = 2_000_000_000
MOST_SUBJECTS = 10_000_000
MOST_MARKERS = 1_000
_SWING_CELLS = 300  # of memory, for one subject's swings while they are drawn

# The closed range of each number.
_RANGES = {
    "alpha": (-20, 20),
    "competing_alpha": (-20, 20),
    "lag": (0, HORIZON),
    "window": (0.001, HORIZON),
    "correlation": (0, 0.999),
    "visit_spacing": (0.01, HORIZON),
    "attendance": (0.001, 1),
    "informative_visits": (-20, 20),
    "noise_sd": (0, 1000),
    "noise_df": (2.1, 1000),
    "missing": (0, 0.999),
    "event_rate": (0.0001, 0.999),
    "max_entry": (0, HORIZON - 1),
    "exit_step": (1e-6, HORIZON),
    "confounding": (-20, 20),
    "bend": (-20, 20),
    "slope_spread": (0, 20),
    "serial_sd": (0, 20),
    "serial_time": (0.1, 1000),
    "variant": (-20, 20),
    "outliers": (0, 1),
    "floored": (0, 0.999),
}


@dataclass(frozen=True)
class Design:
    """How a cohort is simulated. Time is in years, and follow-up ends at 10.

    Args:
        subjects: The number of subjects in the cohort.
        features: The number of features, f0000 onwards; by default one for each `alpha`.
        seed: The same seed gives the same cohort. More features leave the outcome and earlier features as they are.
        lag: The true lag, or one for each `alpha`. By default 1 for the value link and 0 for the others.
        alpha: The log hazard ratio of f0000, or a list for the first features. The rest are unrelated to the event.
        link: "value", "slope", "area", "average" or "weighted".
        window: The window of an area, average or weighted link.
        weights: A weighted link's curve, whose integral is `alpha`: "recent" (the default), "flat" or "humped".
        early: "carry" or "zero".
        correlation: The correlation between the trajectories of the features that have an `alpha`.
        competing_alpha: The log hazard ratios for a second cause, coded 2, with the same links and covariates.
        max_entry: Entry is uniform up to this time. Only those who survive to entry are kept, and sampled from then.
        trajectory: "linear" or "quadratic", with every coefficient random.
        visit_spacing: The planned time between visits. Each but the first strays by up to a quarter of it.
        max_visits: The most visits planned for a subject.
        attendance: The chance of attending each visit after the first.
        informative_visits: The log odds ratio of attending, per 1 by which f0000's trajectory is above its mean.
        noise_sd: The standard deviation of the measurement error.
        noise_df: Degrees of freedom, to draw that error from a t distribution with the same standard deviation.
        missing: The share of assay cells that are missing at random.
        event_rate: The expected share with the event, before any delayed entry or competing cause. It sets the
            baseline hazard, which otherwise gives about 38%.
        exit_step: Exit times are rounded up to a multiple of this. A large step makes ties.
        time_scale: "follow-up", or "age": everyone then enters at their age, and the baseline hazard is Gompertz.
        confounding: How much the markers depend on the covariates. At 1, the level rises by 0.5 for sex, for ten
            years of age and for ten of bmi, and the slope by 0.08 for ten years of age.
        bend: The mean starts this much higher, and settles within about two years.
        slope_spread: Multiplies the standard deviation of the slopes, and of higher powers.
        serial_sd: The standard deviation of each subject's swings about their polynomial.
        serial_time: The time over which the swings' correlation falls to 1/e.
        variant: The level is this much higher in 30% of subjects, which splits the marker in two.
        outliers: The share of results with a further error six times the usual size.
        scale: Results are on the "latent" scale; "skewed", as exp(result / 2); or "counts", as log(1 + count).
        floored: The share of results that are raised to a detection limit.
    """

    subjects: int = 1000
    features: int | None = None
    seed: int = 1
    lag: float | Sequence[float] | None = None
    alpha: float | Sequence[float] = 0.5
    link: str = "value"
    window: float | None = None
    weights: str | None = None
    early: str = "carry"
    correlation: float = 0.0
    competing_alpha: float | Sequence[float] | None = None
    max_entry: float = 0.0
    trajectory: str = "linear"
    visit_spacing: float = 1.0
    max_visits: int | None = None
    attendance: float = 0.8
    informative_visits: float = 0.0
    noise_sd: float = 0.5
    noise_df: float | None = None
    missing: float = 0.0
    event_rate: float | None = None
    exit_step: float = 1e-4
    time_scale: str = "follow-up"
    confounding: float = 0.0
    bend: float = 0.0
    slope_spread: float = 1.0
    serial_sd: float = 0.0
    serial_time: float = 2.0
    variant: float = 0.0
    outliers: float = 0.0
    scale: str = "latent"
    floored: float = 0.0

    def __post_init__(self) -> None:
        self._check_numbers()
        self._check_link()
        self._check_scales()
        self._check_sizes()

    @property
    def n_markers(self) -> int:
        """The number of features that have an `alpha`."""
        return int(np.size(self.alpha))

    @property
    def n_features(self) -> int:
        return self.n_markers if self.features is None else self.features

    @property
    def n_visits(self) -> int:
        planned = int(np.ceil(HORIZON / self.visit_spacing))
        return min(planned, self.max_visits or planned)

    @property
    def on_age_scale(self) -> bool:
        return self.time_scale == "age"

    @property
    def weibull_shape(self) -> float:
        return 1.0 if self.on_age_scale else WEIBULL_SHAPE

    @property
    def lags(self) -> Floats:
        return self._for_each_marker(float(self.link == "value") if self.lag is None else self.lag)

    @property
    def alphas(self) -> list[Floats]:
        """The markers' log hazard ratios, for each cause."""
        return [self._for_each_marker(alpha) for alpha in (self.alpha, self.competing_alpha) if alpha is not None]

    def _for_each_marker(self, values: float | Sequence[float]) -> Floats:
        return np.broadcast_to(np.asarray(values, dtype=np.float64), self.n_markers)

    def _check_numbers(self) -> None:
        for name, (low, high) in _RANGES.items():
            given = getattr(self, name)
            if given is None and getattr(Design, name) is None:
                continue
            listed = given if np.ndim(given) == 1 and name in ("alpha", "competing_alpha", "lag") else [given]
            if not all(isinstance(value, Real) and low <= float(value) <= high for value in listed):
                raise LagmarkError(f"{name}={given!r} cannot be simulated. Give a number from {low:g} to {high:g}.")
            if np.ndim(given) and len(listed) != self.n_markers:
                raise LagmarkError(f"{name}= has {len(listed)} values and alpha= has {self.n_markers}. Match them.")
        for name, least in {"subjects": 1, "features": self.n_markers, "seed": 0, "max_visits": 1}.items():
            given = getattr(self, name)
            optional = given is None and getattr(Design, name) is None
            if not optional and not (isinstance(given, Integral) and int(given) >= least):
                raise LagmarkError(f"{name}={given!r} cannot be simulated. Give a whole number of {least} or more.")

    def _check_link(self) -> None:
        require_choice("link", self.link, LINKS)
        require_choice("early", self.early, EARLY_RULES)
        require_choice("trajectory", self.trajectory, TRAJECTORIES)
        require_choice("weights", self.weights or "recent", WEIGHT_CURVES)
        weighted = self.link == "weighted"
        if weighted and self.window is None:
            raise LagmarkError("link='weighted' needs window=: how far back the weight curve reaches.")
        misplaced = {
            "lag": weighted and self.lags.any(),
            "window": self.link in ("value", "slope") and self.window is not None,
            "weights": not weighted and self.weights is not None,
            "bend": self.link != "value" and self.bend != 0,
            "serial_sd": self.link != "value" and self.serial_sd != 0,
            "early": self.link in ("area", "average") and self.early != "carry",
        }
        for name, given in misplaced.items():
            if given:
                raise LagmarkError(f"link='{self.link}' takes no {name}=. Leave it out, or choose another link.")

    def _check_scales(self) -> None:
        require_choice("scale", self.scale, SCALES)
        require_choice("time_scale", self.time_scale, TIME_SCALES)
        if self.on_age_scale and self.max_entry:
            raise LagmarkError("time_scale='age' takes no max_entry=: everyone enters at their age.")
        if self.serial_time != Design.serial_time and not self.serial_sd:
            raise LagmarkError("serial_time= describes the swings, and there are none. Give serial_sd= too.")

    def _check_sizes(self) -> None:
        if not 1 <= self.n_markers <= MOST_MARKERS:
            raise LagmarkError(f"alpha= takes 1 to {MOST_MARKERS:,} values. For no association, give alpha=0.")
        cells = int(self.subjects) * self.n_visits * (int(self.n_features) + 4)
        cells += int(self.subjects) * _SWING_CELLS * self.n_markers * bool(self.serial_sd)
        if self.subjects > MOST_SUBJECTS or cells > MOST_CELLS:
            raise LagmarkError(
                f"The simulator's limits are {MOST_SUBJECTS:,} subjects and {MOST_CELLS:,} planned assay cells. "
                "Ask for fewer subjects, visits or features."
            )
