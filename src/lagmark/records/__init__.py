"""Frozen results, and the protocols that both estimators meet."""
