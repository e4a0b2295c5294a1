"""Assays in the shapes that laboratories send. Each function's result goes to `Cohort` as its `assays`."""

from typing import Any

from lagmark.assays.long_tables import LongAssays
from lagmark.assays.matrices import MatrixAssays
from lagmark.assays.olink_exports import OlinkAssays
from lagmark.cohort.assay_table import AssaySource
from lagmark.cohort.inputs import AnnDataAssays
from lagmark.errors import LagmarkError, known_options

__all__ = ["anndata", "long", "matrix", "olink"]


@known_options
def long(
    source: Any,
    *,
    feature: str = "feature",
    value: str = "value",
    samples: Any = None,
    key: str | None = None,
    annotations: Any = None,
) -> AssaySource:
    """A table with one row for each sample and feature, such as ADaM's ADLB.

    Args:
        source: A frame or a path. Without `samples` it also has the cohort's id and time columns.
        feature: The column that names the feature.
        value: The column with the result.
        samples: A sample sheet with the id, the time and any other sample columns, joined on `key`.
        key: The column that names the sample. Without it, rows with one id and time are one sample.
        annotations: A table about the features, named by its index or its first column.

    Other columns become sample columns if they are constant within each sample, or annotations if they are constant
    within each feature. A second result for one sample and feature is a replicate. ADaM's derived rows, which have
    a DTYPE, are left out and counted.
    """
    if samples is not None and key is None:
        raise LagmarkError("samples= needs key=, the column that names the sample in both tables.")
    return LongAssays(source, feature, value, samples, key, annotations)


@known_options
def matrix(source: Any, samples: Any, key: str, *, feature: str | None = None, annotations: Any = None) -> AssaySource:
    """A matrix with a row a feature and a column a sample, joined to a sample sheet by name and never by position.

    Args:
        source: A frame or a path. If it has a `key` column itself, its rows are the samples instead.
        samples: The sample sheet: one row a sample, with the cohort's id and time columns.
        key: The sheet's column with the names that head the matrix's columns.
        feature: The column that names the features; by default the index or the first column. Other text columns
            become annotations.
        annotations: A table about the features, named by its index or its first column.
    """
    return MatrixAssays(source, samples, key, feature, annotations)


@known_options
def olink(source: Any, manifest: Any, *, key: str = "SampleID", value: str = "NPX") -> AssaySource:
    """An Olink long export. Features are keyed on OlinkID, since one protein may be on two panels.

    Args:
        source: The export, as a frame or a path.
        manifest: One row a study sample, with the cohort's id and time columns. Samples that it lacks, such as
            controls, are left out and counted.
        key: The manifest's column with the export's SampleID.
        value: The export's column with the result, on a log2 scale.

    Results below LOD are used as reported unless `Cohort` is given `detection_limit=`; the summary says which.
    Results that failed quality control are left out and counted.
    """
    return OlinkAssays(source, manifest, key, value)


@known_options
def anndata(source: Any, *, layer: str | None = None) -> AssaySource:
    """AnnData or an .h5ad file, with the id and time in `obs`. `Cohort` takes one directly if X is what is wanted."""
    return AnnDataAssays(source, layer)
