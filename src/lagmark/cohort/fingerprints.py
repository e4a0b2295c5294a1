"""Content hashes, by which a checkpoint recognises its data."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pandas as pd


def content_hash(parts: Iterable[object]) -> str:
    """A hash of arrays, columns and plain values, taken one at a time."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, pd.Series):
            digest.update(repr(part.name).encode())
            part = pd.util.hash_pandas_object(part, index=False).to_numpy()
        if isinstance(part, np.ndarray):
            digest.update(repr(part.shape).encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()
