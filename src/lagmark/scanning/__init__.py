"""One model for each of many features: blocks, workers, checkpoints and the table, for any estimator."""
