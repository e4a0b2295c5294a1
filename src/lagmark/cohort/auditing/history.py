"""Follow-up and samples in the one form that the checks and the timeline share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lagmark.arrays import Flags, Floats, Ints
from lagmark.cohort.samples import Samples


@dataclass(frozen=True)
class History:
    """Spans (start, stop] at risk, and samples, both in order of subject and time. `values` reads a marker."""

    ids: pd.Index
    subject: Ints
    start: Floats
    stop: Floats
    event: Flags
    samples: Samples
    values: Callable[[str], Floats]
    default_marker: str | None
    time_unit: str | None

    @cached_property
    def entry(self) -> Floats:
        """Each subject's first start; infinite without a span."""
        entry = np.full(len(self.ids), np.inf)
        np.minimum.at(entry, self.subject, self.start)
        return entry

    @cached_property
    def exit(self) -> Floats:
        """Each subject's last stop; minus infinity without a span."""
        exit = np.full(len(self.ids), -np.inf)
        np.maximum.at(exit, self.subject, self.stop)
        return exit

    def at_risk(self, times: Floats) -> Ints:
        """The number of spans that hold each of these times."""
        return np.searchsorted(np.sort(self.start), times) - np.searchsorted(np.sort(self.stop), times)

    def span(self, length: float) -> str:
        """A length of time, in words."""
        return f"{length:.3g} {self.time_unit}" if self.time_unit else f"{length:.3g}"

    def spans_of(self, shown: Ints) -> pd.DataFrame:
        """These subjects' spans, with `line` for their place among those shown."""
        spans = {"line": self._lines(shown)[self.subject], "start": self.start, "stop": self.stop, "event": self.event}
        return pd.DataFrame(spans)[np.isin(self.subject, shown)]

    def samples_of(self, shown: Ints, marker: str | None) -> pd.DataFrame:
        """These subjects' samples and their values of a marker."""
        line, value = self._lines(shown)[self.samples.subject], np.nan if marker is None else self.values(marker)
        samples = {"line": line, "time": self.samples.time, "available": self.samples.available, "value": value}
        return pd.DataFrame(samples)[line >= 0]

    def _lines(self, shown: Ints) -> Ints:
        lines = np.full(len(self.ids), -1)
        lines[shown] = np.arange(len(shown))
        return lines
