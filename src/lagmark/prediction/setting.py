"""What a model remembers of the cohort that it was fitted to. None of it describes a subject."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from lagmark.arrays import Floats
from lagmark.cohort import Cohort
from lagmark.cohort.fingerprints import content_hash
from lagmark.cohort.times import unit_name
from lagmark.disclosure import round_end
from lagmark.errors import LagmarkError
from lagmark.prediction.ranges import Ranges


@dataclass(frozen=True)
class Setting:
    """`last_time` is a round end of follow-up. `cause` is the one to predict, if `cause=` chose it; in a file from
    release 0.1 the others are `censored_causes` instead. `roles` say which of the model's columns must come from the
    subject table, and which from the assays."""

    last_time: float
    time_unit: str | None = None
    baseline_within: float = 0.0
    duplicates: str | None = None
    censored_causes: Sequence[str] = ()
    outcome_key: str = ""
    roles: Mapping[str, str] = field(default_factory=dict)
    ranges: Ranges = field(default_factory=dict)
    cause: str | None = None

    @classmethod
    def of(
        cls, cohort: Cohort | None, cause: str | None, exits: Floats, placed: Sequence[str], ranges: Ranges
    ) -> "Setting":
        """`exits` has each fitted subject's end of follow-up, and `placed` the columns whose role must not change."""
        setting = cls(round_end(exits), ranges=ranges, cause=cause)
        if cohort is None:
            return setting
        return replace(
            setting,
            time_unit=cohort.time_unit,
            baseline_within=cohort.baseline_within,
            duplicates=cohort.duplicates,
            outcome_key=outcome_key(cohort),
            roles={name: cohort.role(name) for name in placed},
        )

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
