"""`lagmark.scan`: one model for each feature of a panel."""

import inspect
import os
from collections.abc import Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any

from lagmark.api.scan_result import Scan
from lagmark.cohort import Cohort
from lagmark.cohort.fingerprints import content_hash
from lagmark.errors import LagmarkError, did_you_mean, require_choice
from lagmark.formula.features import features_meant
from lagmark.formula.hazard import Vocabulary, hazard_formula
from lagmark.numerics.cores import check_n_jobs
from lagmark.scanning.checkpoint import Checkpoint
from lagmark.scanning.cluster import check_client
from lagmark.scanning.engine import run_scan
from lagmark.scanning.format_1 import check_format_1
from lagmark.scanning.job import Job
from lagmark.scanning.multiplicity import ADJUSTMENTS
from lagmark.scanning.plan import formulas_by_lag
from lagmark.scanning.skew import reads_untransformed

# Each model's scanner and public fit. Only the chosen model is imported, and with it its kernels.
_SCANNERS = {"cox": "lagmark.models.cox.scan.scanner:CoxScanner", "joint": "lagmark.models.joint.scanner:JointScanner"}
_FITS = {"cox": "lagmark.api.cox:CoxFit", "joint": "lagmark.api.joint:JointFit"}


def scan(
    formula: str,
    cohort: Cohort,
    model: str = "cox",
    *,
    features: Sequence[str] | None = None,
    lags: Sequence[float | str] | None = None,
    adjust: str = "bh",
    n_jobs: int = -1,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
    **options: Any,
) -> Scan:
    """Fit the formula once for each feature, which takes the place of the keyword `feature`.

    Args:
        formula: A hazard formula such as "value(log(feature), lag='6mo') + age + sex".
        cohort: The subjects and their assays.
        model: "cox" or "joint".
        features: The features to scan. By default the cohort's, less any that the model itself uses.
        lags: Lags to fit each feature at, on one common set of events. The feature's links then state no lag.
        adjust: What `q_value` controls: "bh" for Benjamini and Hochberg's false discovery rate, or "bonferroni".
        n_jobs: How many blocks of features are fitted at once. -1 means all the cores allocated to this process,
            or all the threads of `executor`.
        executor: A `dask.distributed.Client`, to fit on a cluster in place of this machine's threads.
        checkpoint: A folder that keeps finished fits. The same call then resumes a scan that was stopped.
        progress: Whether to show progress and the time left, on the standard error stream.
        **options: The model's own options, as in `lagmark.cox` or `lagmark.joint`: `ties=`, `markers=` and so on.
    """
    require_choice("model", model, _SCANNERS)
    require_choice("adjust", adjust, ADJUSTMENTS)
    check_n_jobs(n_jobs)
    if executor is not None:
        check_client(executor)
    if not isinstance(cohort, Cohort) or not cohort.has_outcome:
        raise LagmarkError("A scan needs a Cohort with an outcome, as in lagmark.Cohort(subjects, assays).")
    _check_options(model, options)
    parsed = hazard_formula(formula, Vocabulary.of(cohort))
    formulas = formulas_by_lag(parsed, cohort, lags)
    scanner = _load(_SCANNERS[model])(list(formulas.values()), cohort, **options)
    names = features_meant(parsed, cohort, features, scanner.columns)
    store = None
    if checkpoint is not None:
        identity = {"model": model, "formula": parsed.text, "lags": list(formulas), **scanner.resolved}
        identity |= {"causes": scanner.causes, "data": cohort.fingerprint()}
        identity |= {"features": content_hash(names), "n_features": len(names)}
        store = Checkpoint(checkpoint, identity, partial(check_format_1, identity, options, cohort))
    job = Job(scanner, notes_skew=reads_untransformed(parsed))
    fits = run_scan(job, cohort, names, n_jobs=n_jobs, client=executor, checkpoint=store, progress=progress)
    return Scan(
        model,
        parsed.text,
        tuple(formulas),
        cohort,
        fits,
        ADJUSTMENTS[adjust],
        scanner,
        _load(_FITS[model]),
        store.notes if store else (),
    )


def _load(path: str) -> Any:
    module, name = path.split(":")
    return getattr(import_module(module), name)


def _defaults(model: str) -> dict[str, Any]:
    """A model's options: its scanner's parameters after the formulas and the cohort."""
    parameters = list(inspect.signature(_load(_SCANNERS[model])).parameters.values())[2:]
    return {parameter.name: parameter.default for parameter in parameters}


def _check_options(model: str, given: Mapping[str, Any]) -> None:
    defaults = _defaults(model)
    for name in given:
        if name in defaults:
            continue
        for other in _SCANNERS:
            if name in _defaults(other):
                raise LagmarkError(f"{name}= is an option of model='{other}', and this scan has model='{model}'.")
        known = [*list(inspect.signature(scan).parameters)[2:-1], *defaults]
        raise LagmarkError(f"{name}= is not an option of a scan. {did_you_mean(name, known)}")
