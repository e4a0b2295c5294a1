"""The one kernel behind every joint model: a log-likelihood with its exact score and information.

It serves a block of subjects at a time, one in each SIMD lane, and never learns which links, baseline, causes
or markers it computes for. docs/methods-joint.md derives it, with the symbols used here.
"""
