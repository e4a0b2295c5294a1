"""The rows that a checkpoint holds, read without the scan's data."""

import json
from pathlib import Path

import pandas as pd

from lagmark.errors import LagmarkError, first_few
from lagmark.scanning.checkpoint import MANIFEST, read_fits, read_manifest
from lagmark.scanning.multiplicity import ADJUSTMENTS
from lagmark.scanning.table import scan_table

# The folder itself, or the one that `lagmark scan --out` keeps inside it.
_PLACES = (MANIFEST, f"scan-*/{MANIFEST}", f"checkpoint/scan-*/{MANIFEST}")


def finished_rows(folder: Path) -> pd.DataFrame:
    """In order of the features' names, with q-values over these rows alone."""
    folder = _checkpoint_in(folder)
    manifest = read_manifest(folder)
    fits = dict(sorted(read_fits(folder, manifest).items()))
    try:
        if manifest["format version"] == "1":  # Its lags are text, and its causes have no names.
            lags = json.loads(manifest["lags"])
            count = max(map(len, fits.values()), default=0) // len(lags)
            manifest |= {"lags": lags, "causes": [f"cause {number + 1}" for number in range(count)]}
        table = scan_table(fits, manifest["lags"], manifest["causes"], ADJUSTMENTS["bh"])
    except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
        raise LagmarkError(f"The checkpoint {folder} is damaged: its rows do not match {MANIFEST}.") from error
    table.attrs = {key: manifest[key] for key in ("model", "formula", "markers", "n_features") if key in manifest}
    return table


def _checkpoint_in(folder: Path) -> Path:
    for pattern in _PLACES:
        found = [manifest.parent for manifest in folder.glob(pattern)]
        if len(found) > 1:
            raise LagmarkError(f"{folder} holds several checkpoints: {first_few(found)}. Give one of them.")
        if found:
            return found[0]
    raise LagmarkError(f"{folder} is a folder, but not a scan's checkpoint: it has no {MANIFEST}.")
