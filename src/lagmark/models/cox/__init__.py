"""The time-dependent Cox model: design, partial likelihood, fit and diagnostics."""
