"""One Cox model for each of many features, fitted many at once on rows that they share."""
