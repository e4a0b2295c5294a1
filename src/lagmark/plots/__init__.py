"""Matplotlib figures drawn from plain tables."""
