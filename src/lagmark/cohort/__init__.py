"""The validated cohort, its time rules, its start-stop intervals and its audit."""

from lagmark.cohort.cohort import Cohort
from lagmark.cohort.events import event_causes
from lagmark.cohort.exclusions import Exclusion, first_ids
from lagmark.cohort.samples import Samples
from lagmark.cohort.subjects import Columns
from lagmark.cohort.times import duration, merge_ties, time_tolerance

__all__ = [
    "Cohort",
    "Columns",
    "Exclusion",
    "Samples",
    "duration",
    "event_causes",
    "first_ids",
    "merge_ties",
    "time_tolerance",
]
