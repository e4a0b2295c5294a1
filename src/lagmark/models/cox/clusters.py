"""When a Cox fit's standard errors are robust, and over which groups of rows."""

import numpy as np

from lagmark.arrays import Ints
from lagmark.errors import LagmarkError
from lagmark.models.cox.design import Design

_FEW_CLUSTERS = 20


def choose_clusters(design: Design) -> tuple[Ints | None, str]:
    """Each row's cluster, and why: on request, for recurrent events, or for weights.

    Whole numbers may be sampling weights as well as counts of people, so only `robust=False` takes them for counts.
    """
    source, cluster, robust = design.source, design.options.cluster, design.options.robust
    if cluster is not None:
        clusters = source.clusters(cluster)[design.rows.subject]
        if clusters.min() == clusters.max():
            raise LagmarkError("cluster= has a single value. Robust errors need many independent clusters.")
        return clusters, f"clustered on {cluster}" if isinstance(cluster, str) else "clustered on the given groups"
    if robust not in (None, True):
        return None, ""
    if source.cohort is None and np.bincount(design.person[design.ranges.events]).max() > 1:
        return design.person, "clustered on the subject, since some have several events"
    unit = "subject" if source.id_column else "row"
    if design.unit_weight is not None and not np.isin(design.unit_weight, (0, 1)).all():
        return design.person, f"clustered on the {unit}, since there are weights"
    return (design.person, f"clustered on the {unit}") if robust else (None, "")


def cluster_notes(clusters: Ints | None) -> list[str]:
    if clusters is None or (count := np.count_nonzero(np.bincount(clusters))) >= _FEW_CLUSTERS:
        return []
    return [f"With only {count} clusters, robust standard errors tend to be too small."]
