"""Time-dependent Cox and lagged joint models for repeated biomarker and omics measurements."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lagmark.errors import LagmarkError

__version__ = "0.2.0"

# Loaded on first use, so that `lagmark --help` does not wait for pandas and Numba.
_HOMES = {
    "audit": "lagmark.cohort.auditing",
    "Cohort": "lagmark.cohort",
    "compare": "lagmark.api.compare",
    "cox": "lagmark.api.cox",
    "joint": "lagmark.api.joint",
    "landmark_cox": "lagmark.api.predict_landmark",
    "load": "lagmark.api.predict_loaded",
    "penalized_cox": "lagmark.api.penalized",
    "read": "lagmark.io",
    "scan": "lagmark.api.scan",
    "simulate": "lagmark.datasets.simulated",
}
_MODULES = ("assays", "datasets")

__all__ = [
    "Cohort",
    "LagmarkError",
    "assays",
    "audit",
    "compare",
    "cox",
    "datasets",
    "joint",
    "landmark_cox",
    "load",
    "penalized_cox",
    "read",
    "scan",
    "simulate",
]

if TYPE_CHECKING:
    from lagmark import assays, datasets
    from lagmark.api.compare import compare
    from lagmark.api.cox import cox
    from lagmark.api.joint import joint
    from lagmark.api.penalized import penalized_cox
    from lagmark.api.predict_landmark import landmark_cox
    from lagmark.api.predict_loaded import load
    from lagmark.api.scan import scan
    from lagmark.cohort import Cohort
    from lagmark.cohort.auditing import audit
    from lagmark.datasets.simulated import simulate
    from lagmark.io import read


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"lagmark.{name}")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'lagmark' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
