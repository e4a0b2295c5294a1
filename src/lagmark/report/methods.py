"""The methods paragraph, ready to paste into a paper."""

from collections.abc import Mapping, Sequence

from lagmark import __version__
from lagmark.errors import first_few

_MODELS = {
    "cox": "a Cox proportional hazards model with time-dependent covariates, by maximum partial likelihood",
    "joint": "a joint model of the markers' trajectories and the time to the event",
}
_ASSUMPTIONS = {
    "cox": "The model assumes that terms act linearly on the log hazard, with constant coefficients unless the formula "
    "says otherwise, and that censoring and the timing of samples are uninformative given the terms. It takes "
    "markers as measured, so measurement error and stale values tend to weaken their associations.",
    "joint": "The model assumes Gaussian random effects and measurement errors, the stated shape of trajectory, terms "
    "that act linearly on the log hazard, and that censoring and the timing of visits depend on nothing but the "
    "observed data.",
}


def methods(
    estimator: str, formula: str, scope: str, conventions: Mapping[str, str], markers: Sequence[str] = ()
) -> str:
    """`scope` says what was fitted to: "312 subjects with 140 events". The conventions follow as sentences."""
    mixed = f"Trajectories followed the linear mixed model{'s' * (len(markers) > 1)} {first_few(markers, 10)}."
    sentences = [
        f"We fitted {_MODELS[estimator]}, with the hazard formula {formula}, to {scope}.",
        *[mixed] * (estimator == "joint" and bool(markers)),
        *(text for heading, text in conventions.items() if heading != "Units"),  # That one explains column names.
        _ASSUMPTIONS[estimator],
        f"The analysis used lagmark {__version__}.",
    ]
    return " ".join(sentences)
