"""Formulas as data: their syntax, links and terms, and their evaluation to design columns."""
