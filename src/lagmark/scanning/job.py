"""The unit of work: one block of features, fitted at every lag."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from lagmark.arrays import Floats
from lagmark.records.protocols import FeatureFit, Scanner
from lagmark.scanning.skew import skew_notes

Fits = dict[str, list[FeatureFit]]  # By feature, its fit at each lag.


@dataclass(frozen=True)
class Job:
    """All that a worker needs besides the features' values."""

    scanner: Scanner
    notes_skew: bool

    def fit(self, names: Sequence[str], values: Floats) -> Fits:
        fits = dict(zip(names, self.scanner.fit_block(names, values), strict=True))
        for name, note in zip(names, skew_notes(values), strict=True) if self.notes_skew else ():
            if note:
                fits[name] = [
                    replace(fit, note="; ".join(filter(None, (fit.note.removesuffix("."), note)))) for fit in fits[name]
                ]
        return fits
