"""Example cohorts."""

from lagmark.datasets.examples import pbcseq
from lagmark.datasets.simulated import simulate, simulate_tables

__all__ = ["pbcseq", "simulate", "simulate_tables"]
