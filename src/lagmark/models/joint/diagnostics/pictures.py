"""What a picture of some subjects' trajectories shows."""

from typing import Any

import numpy as np
import pandas as pd

from lagmark.cohort.lookup import places_of
from lagmark.errors import LagmarkError
from lagmark.models.joint.diagnostics.subjects import Posterior, sample_residuals, trajectories

MOST_SUBJECTS = 36
_USUAL_PANELS = 6
_MOST_MARKERS = 6
_CURVE_POINTS = 60

Panel = tuple[str, pd.DataFrame, pd.DataFrame, dict[str, Any]]


def subject_panels(posterior: Posterior, ids: Any) -> list[Panel]:
    """For each subject and marker: a title, the curve, the samples and the marks. By default, some with events."""
    design, study = posterior.problem.design, posterior.problem.design.study
    cohort, markers = study.cohort, study.trajectories[:_MOST_MARKERS]
    if ids is None:
        count, events = -(-_USUAL_PANELS // len(markers)), design.probe[1]
        chosen = np.unique(events[(np.arange(count) * 2 + 1) * len(events) // (2 * count)])
    elif not 0 < len(chosen := places_of(cohort, ids)) <= MOST_SUBJECTS:
        raise LagmarkError(f"A figure holds 1 to {MOST_SUBJECTS} subjects, and there are {len(chosen):,} ids.")
    samples = sample_residuals(posterior, marginal=True)
    panels = []
    for subject in chosen:
        name, exit, cause = cohort.ids[subject], cohort.exit[subject], design.cause[subject]
        own, title = samples[samples["id"] == name], f"id {name}: {study.causes[cause - 1] if cause else 'censored'}"
        read = {
            link: max(exit - link.reach, study.origins[subject]) for link in design.readers if link.kind != "baseline"
        }
        start = min([cohort.entry[subject], *own["time"], *read.values()])
        curves = trajectories(posterior, [name], np.linspace(start, exit, _CURVE_POINTS))
        for index, marker in enumerate(markers):
            lagged = np.array(
                [time for link, time in read.items() if link.marker == marker.formula.response] or [start]
            )
            marks = {"exit": exit, "event": cause > 0}
            marks["lagged"] = lagged, posterior.latent(index, np.full(len(lagged), subject), lagged)[0]
            panels.append((title, curves[curves["marker"] == marker.name], own[own["marker"] == marker.name], marks))
    return panels
