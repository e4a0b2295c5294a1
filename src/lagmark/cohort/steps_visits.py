"""Moved to cohort.runs and cohort.visits."""

from lagmark.cohort.runs import run_starts, spans
from lagmark.cohort.visits import Visits

__all__ = ["Visits", "run_starts", "spans"]
