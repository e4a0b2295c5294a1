"""Dynamic prediction from a joint model."""
