"""Any table that a user may pass, as a pandas frame."""

import os
from typing import Any

import pandas as pd
import pyarrow as pa


def read(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a table from a file."""
    return pd.read_parquet(path) if str(path).endswith(".parquet") else pd.read_csv(path)


def as_frame(source: Any) -> pd.DataFrame:
    """A pandas or Polars frame, an Arrow table or a path, as a pandas frame."""
    if isinstance(source, pd.DataFrame):
        return source
    return read(source) if isinstance(source, str | os.PathLike) else pa.table(source).to_pandas()
