"""What a model remembers of the cohort that it was fitted to. None of it describes a subject."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from lagmark.cohort import Cohort
from lagmark.cohort.fingerprints import content_hash
from lagmark.cohort.times import unit_name
from lagmark.errors import LagmarkError


@dataclass(frozen=True)
class Setting:
    """`censored_causes` are the competing causes that the fit took for censoring. `roles` say which of the model's
    columns must come from the subject table, and which from the assays."""

    last_time: float
    time_unit: str | None = None
    baseline_within: float = 0.0
    duplicates: str | None = None
    censored_causes: Sequence[str] = ()
    outcome_key: str = ""
    roles: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, cohort: Cohort | None, causes: Sequence[str], last_time: float, columns: Sequence[str]) -> "Setting":
        if cohort is None:
            return cls(last_time)
        censored = [cause for cause in cohort.causes if cause not in causes]
        rules = cohort.time_unit, cohort.baseline_within, cohort.duplicates
        return cls(last_time, *rules, censored, outcome_key(cohort), {name: cohort.role(name) for name in columns})

    def adopt(self, cohort: Cohort) -> Cohort:
        """New subjects under the fit's unit of time and rules for samples, where they state none of their own."""
        if not isinstance(cohort, Cohort):
            raise LagmarkError(
                f"Prediction needs a Cohort, not {type(cohort).__name__}: "
                "lm.Cohort(subjects, assays, exit=None, event=None)."
            )
        if self.time_unit and cohort.time_unit and unit_name(self.time_unit) != unit_name(cohort.time_unit):
            raise LagmarkError(
                f"The model's time is in {self.time_unit} and this cohort's in {cohort.time_unit}. Convert its times "
                f"or, if they are dates, give Cohort(time_unit='{self.time_unit}')."
            )
        self._require_same_roles(cohort)
        adopted = copy.copy(cohort)
        adopted.time_unit = cohort.time_unit or self.time_unit
        adopted.baseline_within = cohort.baseline_within or self.baseline_within
        adopted.duplicates = cohort.duplicates or self.duplicates
        return adopted

    def _require_same_roles(self, cohort: Cohort) -> None:
        """One long table is split by what varies in it, which a few new subjects may not show."""
        for name, role in self.roles.items():
            if name not in cohort.column_names or cohort.role(name) == role:
                continue
            if role == "assay":
                raise LagmarkError(
                    f"The model reads '{name}' from samples, but this cohort has it as a subject's covariate. Put it "
                    f"in the assay table alone or, for one long table, give Cohort(features=['{name}'])."
                )
            raise LagmarkError(
                f"The model has '{name}' as a subject's covariate, but this cohort has it only among the assays. Put "
                "it in the subject table: Cohort(subjects, assays, exit=None, event=None)."
            )


def outcome_key(cohort: Cohort) -> str:
    """A hash by which a cohort is recognised after a trip through a file, whatever its ids."""
    return content_hash([np.sort(cohort.exit).astype(np.float32)])
