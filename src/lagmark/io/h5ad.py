"""AnnData, in memory or in an .h5ad file: a sample sheet, feature annotations and a samples-by-features matrix."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lagmark.arrays import Floats, Ints
from lagmark.errors import LagmarkError, did_you_mean
from lagmark.io.cells import CellRules, beyond_limit, holds_numbers
from lagmark.io.extras import import_extra
from lagmark.io.headers import require_distinct
from lagmark.io.names import respelt

_CELLS_AT_ONCE = 1 << 23


def is_anndata(source: Any) -> bool:
    """Whether this is an AnnData object, asked without importing anndata."""
    return all(hasattr(type(source), part) for part in ("obs", "var", "layers"))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with import_extra("h5py", "anndata").File(path, "r") as file:
            yield file
    except (OSError, KeyError) as error:
        raise LagmarkError(f"{path.name} is not a whole AnnData file: {error}.") from error


def sheets(source: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The samples' table and the features' table of an AnnData object or file."""
    if not isinstance(source, Path):
        return _with_text(source.obs, _has_limits), source.var
    read_element = import_extra("anndata.io", "anndata").read_elem
    with _opened(source) as file:
        return _with_text(read_element(file["obs"]), _needs_checks), read_element(file["var"])


def _with_text(samples: pd.DataFrame, is_text: Callable[[pd.Series], bool]) -> pd.DataFrame:
    """anndata saves any text column as an unordered categorical, so that type does not declare categories."""
    stored = (name for name, dtype in samples.dtypes.items() if dtype == "category" and not dtype.ordered)
    texts = {name: samples[name].astype(object) for name in stored if samples[name].cat.categories.dtype.kind == "O"}
    return samples.astype({name: object for name, column in texts.items() if is_text(column)})


def _needs_checks(column: pd.Series) -> bool:
    """Other columns stay categorical, and so keep the order of their levels."""
    return holds_numbers(column, CellRules()) or bool(respelt(column.dropna().unique()))


def _has_limits(column: pd.Series) -> bool:
    """An object may have come from a file, and nobody declares <0.5 and 2.5 as categories."""
    return holds_numbers(column, CellRules()) and bool(beyond_limit(column).any())


@contextmanager
def matrix(source: Any, layer: str | None) -> Iterator[Any]:
    """X or a layer, as something that can be sliced without being loaded."""
    if not isinstance(source, Path):
        yield _chosen(source.X if layer is None else None, source.layers, layer)
        return
    with _opened(source) as file:
        stored = _chosen(file.get("X"), file.get("layers", {}), layer)
        yield stored if hasattr(stored, "shape") else import_extra("anndata.io", "anndata").sparse_dataset(stored)


def _chosen(x: Any, layers: Any, layer: str | None) -> Any:
    if layer is None and x is not None:
        return x
    if layer is None or layer not in layers:
        fault = "no X" if layer is None else f"no layer '{layer}'"
        raise LagmarkError(f"The AnnData has {fault}. Name one with layer=. {did_you_mean(str(layer), layers)}")
    return layers[layer]


def read_columns(stored: Any, columns: Ints) -> Floats:
    """These columns of a dense or sparse matrix, as an array (len(columns), samples)."""
    distinct, order = np.unique(columns, return_inverse=True)  # HDF5 wants them increasing
    is_run = len(distinct) > 0 and distinct[-1] - distinct[0] + 1 == len(distinct)
    wanted = slice(int(distinct[0]), int(distinct[-1]) + 1) if is_run else distinct
    if getattr(stored, "format", None) == "csr":  # a few rows at a time, or it would all be loaded
        step = max(1, _CELLS_AT_ONCE // stored.shape[1])
        block = np.vstack(
            [stored[first : first + step][:, wanted].toarray() for first in range(0, stored.shape[0], step)]
        )
    else:
        block = stored[:, wanted]
    dense = block.toarray() if hasattr(block, "toarray") else np.asarray(block)
    return dense.T[order].astype(np.float64, copy=False)


def as_wide_frame(source: Any) -> pd.DataFrame:
    """The sample sheet with a column for each feature."""
    samples, features = sheets(source)
    require_distinct([*samples.columns, *features.index])
    with matrix(source, None) as stored:
        values = read_columns(stored, np.arange(len(features)))
    return pd.concat([samples, pd.DataFrame(values.T, index=samples.index, columns=features.index)], axis="columns")
