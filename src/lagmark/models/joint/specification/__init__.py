"""A joint model laid on a cohort: who is in it, the markers' mixed models, and the hazard's columns."""
