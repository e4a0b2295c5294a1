"""Risks and trajectories for new subjects, and their accuracy, written once for every kind of model."""
