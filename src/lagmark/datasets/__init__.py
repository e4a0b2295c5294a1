"""Example cohorts."""

from lagmark.datasets.examples import pbcseq

__all__ = ["pbcseq"]
