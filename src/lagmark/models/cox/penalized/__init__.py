"""The elastic-net Cox model: the loss, the penalty, the solvers and cross-validation."""
