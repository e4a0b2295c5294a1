"""The two estimators. Neither imports the other."""
