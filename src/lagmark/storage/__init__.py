"""Saved models: one versioned JSON file, which holds no code and no subject's data."""
