"""Tables that look inside a fitted Cox model: risk sets, residuals, tests of its assumptions, and curves."""
