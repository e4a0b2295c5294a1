"""The partial likelihood on arrays: risk sets, their sums, the maximum and the residuals."""
